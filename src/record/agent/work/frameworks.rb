# frozen_string_literal: true

module HeapscopeAgent
  # Hooks into Puma, Rails, Sidekiq and the like, to tell `Work` where each request, job and test begins and ends. A
  # framework is hooked once the application has loaded it; the agent never loads one.
  #
  # The names of units are read from instance variables and with Ruby's own methods, since the application can override
  # or mock any other method.
  module Frameworks
    # The methods to wrap. Each row has the path of a class, its method that runs one unit, the kind of unit, and a
    # lambda that names the unit from the receiver and the first argument.
    WRAPPED = [
      [%i[Puma Configuration ConfigMiddleware], :call, "request", ->(_, env) { Routes.name(env) }],
      [%i[Sidekiq Processor], :execute_job, "job", ->(_, job) { Names.class_name(job) }],
      [%i[Resque Job], :perform, "job", ->(job, _) { text(entry(variable(job, :@payload), "class")) }],
      [%i[RSpec Core Example], :run, "test", ->(example, _) { text(entry(variable(example, :@metadata), :location)) }],
      [%i[Minitest Test], :run, "test", ->(test, _) { "#{test_class_name(test)}##{text(variable(test, :@NAME))}" }]
    ].freeze
    # The events of Active Support to subscribe to. Each row has the event, the kind of unit, and a lambda that names
    # the unit from the payload.
    SUBSCRIBED = [
      ["process_action.action_controller", "request", ->(it) { action_name(it) }],
      ["perform.active_job", "job", ->(it) { Names.class_name(entry(it, :job)) }]
    ].freeze
    NOTIFICATIONS = %i[ActiveSupport Notifications].freeze

    # Begins and ends a unit for each occurrence of one event. Events can nest, so `@open` has a stack of units for each
    # fiber.
    class Subscriber
      def initialize(kind, naming)
        @kind = kind
        @naming = naming
        @open = {}
      end

      def start(_name, _id, payload)
        @open.shift if @open.size >= Work::MOST_RUNNING
        (@open[Threads.fiber_id] ||= []) << Work.enter(@kind, @naming.call(payload))
      end

      def finish(_name, _id, _payload)
        units = @open[Threads.fiber_id] or return
        unit = units.pop
        @open.delete(Threads.fiber_id) if units.empty?
        Work.leave(unit) if unit
      end
    end

    @waiting = WRAPPED.dup
    @has_subscribed = false
    @lock = Mutex.new

    # rubocop:disable Style/CaseEquality
    class << self
      # Hooks the frameworks that have been loaded since the last call. Any thread may call it, and returns at once if
      # another is already doing so.
      def hook_loaded
        return unless @lock.try_lock

        begin
          @waiting.reject! { |path, name, kind, naming| wrap(loaded(path), name, kind, naming) }
          subscribe unless @has_subscribed
        ensure
          @lock.unlock
        end
      end

      # Calls `hook_loaded` just before each file runs, and yields that file's compiled code. Polling alone would miss
      # the first tests of a suite. A TracePoint for this event rewrites no instructions, so it does not slow the
      # application.
      def follow_loading(&on_file)
        TracePoint.new(:script_compiled) do |event|
          next if event.eval_script && event.instruction_sequence.path != "-e"

          Faults.contain_on_app_thread do
            on_file.call(event.instruction_sequence)
            hook_loaded
          end
        end.enable
      end

      # The value for a key, or nil if there is none or `hash` is not a Hash.
      def entry(hash, key)
        HASH[:fetch].bind_call(hash, key, nil) if Hash === hash
      end

      # A plain copy of a String or a Symbol, and an empty String for anything else.
      def text(value)
        String === value || Symbol === value ? "#{value}" : "" # rubocop:disable Style/RedundantInterpolation
      end

      private

      # A name such as "IssuesController#index.csv". The format is part of it because an export can need far more memory
      # than the same action's page. Only a Symbol is used, since that means the application has registered the format.
      def action_name(payload)
        format = entry(payload, :format)
        suffix = ".#{format}" if Symbol === format && format != :html
        "#{text(entry(payload, :controller))}##{text(entry(payload, :action))}#{suffix}"
      end

      # The class that a `describe` block makes is anonymous, and has its name only in a variable.
      def test_class_name(test)
        type = KERNEL[:class].bind_call(test)
        MODULE[:name].bind_call(type) || text(variable(type, :@name))
      end

      def variable(owner, name)
        KERNEL[:instance_variable_get].bind_call(owner, name)
      end

      # The module at a path such as `%i[Sidekiq Processor]`, or nil if it is not loaded. It never triggers an autoload.
      def loaded(path)
        owner = Object
        path.each { |name| owner = Module === owner ? Names.loaded_constant(owner, name) : nil }
        owner if Module === owner
      end

      # Makes the method count as a unit of work. Returns false if the class or the method is not defined yet.
      def wrap(owner, name, kind, naming)
        return false unless owner && %i[method_defined? private_method_defined?].any? { |it| MODULE[it].bind_call(owner, name, false) }

        Core.replace(owner, name, hook_for(Core.own_method(owner, name), kind, naming))
        true
      end

      def hook_for(original, kind, naming)
        hook = proc do |*arguments, &block|
          Work.during(kind, naming.call(self, arguments.first), is_named: kind == "test") { original.bind_call(self, *arguments, &block) }
        end
        hook.ruby2_keywords
      end

      def subscribe
        notifications = loaded(NOTIFICATIONS)
        return unless notifications && variable(notifications, :@notifier)

        @has_subscribed = true
        SUBSCRIBED.each { |event, kind, naming| notifications.subscribe(event, Subscriber.new(kind, naming)) }
      end
    end
    # rubocop:enable Style/CaseEquality
  end
end
