//! The agent is a guest: no mock or stub reaches it, and it calls none of the application's methods.

use crate::ruby::*;
use crate::support::*;

const BUSY_AGENT: [&str; 4] = ["--no-trace", "--watch", "--every", "1s"];

#[test]
fn while_it_samples_dumps_and_watches_it_calls_nothing_that_the_program_can_replace() {
    for flags in [&[][..], &["--no-fork"]] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let ruby = ["--", "ruby", "-W0", &program("spied_on.rb")];
        let outcome =
            scratch.run(&[&["record", "-o", "out"][..], &BUSY_AGENT, flags, &ruby].concat());
        assert_eq!(outcome.text(), "[]\n", "{flags:?}");
    }
}

#[test]
fn rspecs_mocks_of_files_and_the_clock_count_only_the_examples_calls() {
    let Some(scratch) = with_ruby(&["rspec/mocks", "rspec/expectations"]) else { return };
    let code = format!(
        "{WAITS}; require 'rspec/autorun'
        RSpec.describe 'mocks' do
          it 'has its own' do
            expect(File).to receive(:exist?).once.and_return(false)
            expect(File).not_to receive(:rename)
            allow(Process).to receive(:clock_gettime).and_return(100.0, 105.0)
            expect(Process).to receive(:wait).with(7).and_return(7)
            expect_any_instance_of(Object).to receive(:exit!).with(3)
            stub_const('Ractor', Class.new); stub_const('Fiber', Class.new)
            dumped 1
            expect([File.exist?('config.yml'), Process.clock_gettime(1), Process.wait(7), exit!(3)]).to eq [false, 100.0, 7, nil]
          end
        end"
    );
    assert_has(&recorded(&scratch, &BUSY_AGENT, &code).text(), "1 example, 0 failures");
}

/// This is how minitest and others stub a method, and put it back.
#[test]
fn a_method_that_the_agent_wraps_can_be_stubbed_by_an_alias_and_works_afterwards() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "def stub(object, name)
          type = object.singleton_class; type.alias_method(:saved, name); type.define_method(name) { |*| :stubbed }
          yield
        ensure
          type.undef_method(name); type.alias_method(name, :saved); type.undef_method(:saved)
        end
        wrapped = { Process => %i[wait waitpid wait2 waitall daemon exit! exec], Kernel => %i[exit! exec trap], Signal => %i[trap], Thread => %i[list] }
        p wrapped.flat_map { |object, names| names.map { |name| stub(object, name) { object.send(name) } } }.uniq
        p Process.wait2(spawn('true')).last.success?, Thread.list.size, Signal.trap('USR1', 'IGNORE'), Kernel.trap('USR1', 'DEFAULT')
        $stdout.flush; Kernel.exec('echo', 'replaced')";
    let expected = "[:stubbed]\ntrue\n1\n\"DEFAULT\"\n\"IGNORE\"\nreplaced\n";
    assert_eq!(scratch.tool(&["ruby", "-e", code]).unwrap(), expected);
    assert_eq!(recorded(&scratch, &BUSY_AGENT, code).text(), expected);
}

#[test]
fn the_recording_goes_on_inside_a_fake_file_system() {
    let Some(scratch) = with_ruby(&["fakefs/version"]) else { return };
    // Debian's FakeFS needs a method that Ruby 3.2 has removed.
    let code = "class Object; def =~(_); end; end; require 'fakefs/safe'; real = Dir; stored = -> { real.glob('out/*/*.zst').size }
        FakeFS.with_fresh { goal = stored.call + 2; sleep 0.02 until stored.call >= goal; p Dir.glob('/**/*') }";
    assert_eq!(recorded(&scratch, &BUSY_AGENT, code).text(), "[]\n");
    assert_eq!(description(&processes(&scratch)[0])["ending"]["how"], "exit");
    scratch.run(&["check", "out", "--max-bytes", "1GB"]).text();
}

#[test]
fn a_program_with_the_debug_gem_is_dumped_with_its_names() {
    let Some(scratch) = with_ruby(&[]) else { return };
    recorded(&scratch, &BUSY_AGENT, "require 'debug'; Order = Class.new; $orders = [Order.new]")
        .text();
    assert_has(&scratch.run(&["why", "out", "--class", "Order"]).text(), "$orders");
}

#[test]
fn its_thread_is_in_no_list_and_it_leaves_no_trace_on_the_load_path_or_stderr() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = format!(
        "{WAITS}; def count; [ThreadGroup::Default.list.size, Thread.list.size]; end; Thread.new {{ dumped 1 }}; p count
        (Thread.main.group.list - [Thread.current]).each(&:join); p $LOAD_PATH.grep(/heapscope/)"
    );
    let ruby = ["--", "ruby", "-w", "-e", &code];
    let outcome = scratch.run(&[&["record", "-o", "out"][..], &BUSY_AGENT, &ruby].concat());
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    assert_eq!(outcome.text(), "[2, 2]\n[]\n");
}
