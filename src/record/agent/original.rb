# frozen_string_literal: true

module HeapscopeAgent
  # Ruby's own methods, without what the application or the agent adds: fork hooks must not run.
  module Original
    def self.find(owner, name)
      method = owner.method(name)
      method = method.super_method while method.source_location && method.super_method
      method
    end

    FORK = find(Process, Process.respond_to?(:_fork) ? :_fork : :fork)
    WAIT = find(Process, :wait)
    EXIT = find(Process, :exit!)
    TRAP = find(Signal, :trap)
    # RubyGems keeps Ruby's own under this name.
    REQUIRE = method(respond_to?(:gem_original_require, true) ? :gem_original_require : :require)
    THREADS = find(Thread, :list)
  end
end
