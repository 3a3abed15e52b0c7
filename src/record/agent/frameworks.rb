# frozen_string_literal: true

module HeapscopeAgent
  # Tells `Work` where the units of each framework begin and end, once the application has loaded that framework.
  module Frameworks
    # A class, its method that runs one unit, the kind of unit, and how to name it from the receiver and the first argument.
    WRAPPED = [
      ["Puma::Configuration::ConfigMiddleware", :call, "request", ->(_, env) { Routes.name(env) }],
      ["Sidekiq::Processor", :execute_job, "job", ->(_, job) { Names.class_name(job) }],
      ["RSpec::Core::Example", :run, "test", ->(example, _) { example.location.to_s }],
      ["Minitest::Test", :run, "test", ->(test, _) { "#{Names.class_name(test)}##{test.name}" }]
    ].freeze

    # Hears an event of Active Support begin and end.
    class Subscriber
      def initialize(kind, &naming)
        @kind = kind
        @naming = naming
        @open = {}
      end

      def start(_name, _id, payload)
        (@open[Thread.current.__id__] ||= []) << Work.enter(@kind, @naming.call(payload))
      end

      def finish(_name, _id, _payload)
        units = @open[Thread.current.__id__] or return
        unit = units.pop
        @open.delete(Thread.current.__id__) if units.empty?
        Work.leave(unit) if unit
      end
    end

    @waiting = WRAPPED.dup
    @subscribed = false

    class << self
      def look
        @waiting = @waiting.reject { |class_name, *hook| wrap(loaded(class_name), *hook) }
        subscribe unless @subscribed
      end

      private

      # Never triggers an autoload.
      def loaded(name)
        name.split("::").inject(Object) do |owner, part|
          return nil if !owner.is_a?(Module) || owner.autoload?(part, false) || !owner.const_defined?(part, false)

          owner.const_get(part, false)
        end
      end

      def wrap(owner, name, kind, naming)
        return false unless owner && (owner.method_defined?(name, false) || owner.private_method_defined?(name, false))

        hook = hook_for(owner.instance_method(name), kind, naming)
        hook.send(:private, name) if owner.private_method_defined?(name)
        owner.prepend(hook)
      end

      # A gem that later wraps the method with an alias gets ours, and `super` from there would go round for ever.
      def hook_for(original, kind, naming)
        Module.new do
          define_method(original.name) do |*arguments, &block|
            next original.bind_call(self, *arguments, &block) unless __callee__ == original.name

            Work.during(kind, naming.call(self, arguments.first), is_named: kind == "test") { super(*arguments, &block) }
          end
          ruby2_keywords(original.name)
        end
      end

      def subscribe
        notifications = loaded("ActiveSupport::Notifications")
        return unless notifications.respond_to?(:notifier) && notifications.notifier

        @subscribed = true
        notifications.subscribe("process_action.action_controller", Subscriber.new("request") { |it| "#{it[:controller]}##{it[:action]}" })
        notifications.subscribe("perform.active_job", Subscriber.new("job") { |it| Names.class_name(it[:job]) })
      end
    end
  end
end
