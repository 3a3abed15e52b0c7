//! Limits the CPU time that recording costs, for the `schedule`.
//!
//! An allowance works like a bank account. A share of the CPU time that the process uses is paid
//! in, and each dump or collection is paid from it. A step waits until the balance covers its
//! expected cost.

use std::time::Duration;

/// How the allowance for one kind of step fills. All figures are CPU time.
#[derive(Clone, Copy)]
pub struct Terms {
    /// The opening balance. It lets a small, short program have all the steps that it can use.
    pub head_start: Duration,
    /// The share of the process's own CPU time that is paid in while it is young or growing.
    pub eager_share: f64,
    /// The same for a process that has settled.
    pub calm_share: f64,
}

pub struct Allowance {
    terms: Terms,
    /// In seconds. It is below zero after a step that cost more than was expected.
    balance: f64,
    /// What the next step is expected to cost, in seconds.
    price: f64,
}

impl Allowance {
    pub fn new(terms: Terms) -> Self {
        Self { terms, balance: terms.head_start.as_secs_f64(), price: 0.0 }
    }

    /// Pays in for `cpu` time that the process has used. The balance is capped, or a quiet day
    /// would pay for a burst of steps.
    pub fn earn(&mut self, cpu: Duration, is_eager: bool) {
        let share = if is_eager { self.terms.eager_share } else { self.terms.calm_share };
        let most = self.price + self.terms.head_start.as_secs_f64();
        self.balance = (self.balance + share * cpu.as_secs_f64()).min(most);
    }

    /// Sets the expected cost of the next step.
    pub fn expect(&mut self, price: Duration) {
        self.price = price.as_secs_f64();
    }

    pub fn spend(&mut self, cost: Duration) {
        self.balance -= cost.as_secs_f64();
    }

    pub fn covers_next(&self) -> bool {
        self.balance >= self.price
    }
}
