# frozen_string_literal: true

module HeapscopeAgent
  # Lists the names of variables, which a heap dump lacks, so that a report can say `Mailer::SENT` instead of an
  # address. `Dump` sends the list after the dump, and `heap/variables.rs` reads it.
  #
  # A line has the kind of variable, the owner's address, the value's address and the name, separated by tabs. Only
  # Ruby's own methods are called, whatever the application has overridden, and no autoload is triggered.
  module Names
    HEADER = "heapscope names 1\n"
    # Globals that are skipped, because reading them can warn or open a file.
    SPECIAL_GLOBALS = /\A\$(?:[^[:alpha:]_]|_\z|FILENAME\z|IGNORECASE\z|KCODE\z|SAFE\z)/.freeze
    # Values that get no line. A module has its name in the dump already, and the others hold no objects.
    UNNAMED = [Module, Float, Symbol, NilClass, TrueClass, FalseClass].freeze
    # The variables in which caches keep their limits, for `ruby/caches.rs` to read. No other number is saved, since a
    # number can be a secret.
    NUMBERS = %i[@max_size @maxsize @max_entries @max_items @capacity @statement_limit @cache_size].freeze

    # The agent's copies of core classes, from `core.rb`.
    COPIES = [Dir, File, GC, Kernel, Marshal, Mutex, ObjectSpace, Process, Signal, Thread]
             .to_h { |copy| [copy, true] }.compare_by_identity.freeze

    @private_constants = {}

    class << self
      # Remembers constants that have been made private, since Ruby has no way to list those.
      def note_private(owner, names)
        key = MODULE[:name].bind_call(owner)
        @private_constants[key] = @private_constants.fetch(key, []) | names.flatten.map { |name| :"#{name}" } if key
      end

      # The whole list, as a binary String. `work` is how many objects the application has allocated.
      def list(threads, work)
        out = HEADER.b << "work\t#{work}\n"
        without_deprecations { ObjectSpace.each_object(Module).to_a.each { |owner| list_module(out, owner) } }
        threads.each { |thread| list_thread(out, thread) }
        globals.each { |name, getter| quietly { add(out, "global", nil, name, getter.call) } }
        list_ivars(out, TOPLEVEL_BINDING.receiver)
        out
      end

      def title
        $PROGRAM_NAME.to_s[0, 200]
      end

      def class_name(object)
        MODULE[:name].bind_call(KERNEL[:class].bind_call(object)) || "(anonymous)"
      end

      # The module's singleton class, or nil if it has none. Calling `singleton_class` would create one, and another for
      # that one.
      def singleton_of(owner)
        type = ObjectSpace.internal_class_of(owner)
        type if Class === type && MODULE[:singleton_class?].bind_call(type) # rubocop:disable Style/CaseEquality
      end

      # Pairs of name and value for the module's own constants, private ones included. Those that still await an
      # autoload are skipped.
      def constants_of(owner)
        names = MODULE[:constants].bind_call(owner, false) | @private_constants.fetch(MODULE[:name].bind_call(owner), [])
        loaded = names.reject { |it| MODULE[:autoload?].bind_call(owner, it, false) }
                      .select { |it| MODULE[:const_defined?].bind_call(owner, it, false) }
        without_deprecations { loaded.filter_map { |name| quietly { [name, MODULE[:const_get].bind_call(owner, name, false)] } } }
      end

      # The constant's value, or nil if it is missing or still awaits an autoload.
      def loaded_constant(owner, name)
        is_loaded = MODULE[:const_defined?].bind_call(owner, name, false) && !MODULE[:autoload?].bind_call(owner, name, false)
        MODULE[:const_get].bind_call(owner, name, false) if is_loaded
      end

      # Pairs of a global's name and a lambda that reads it. The lambdas are compiled directly, because a debugger would
      # be notified of each `eval`.
      def globals
        Kernel.global_variables.grep_v(SPECIAL_GLOBALS).filter_map do |name|
          quietly { [name, CompiledCode.compile("-> { #{name} if defined?(#{name}) }", __FILE__).eval] }
        end
      end

      # The object's address, as `Kernel#to_s` spells it. `object_id` is not used to identify objects, since it leaves
      # an entry in a table for each object that is asked.
      def address(object)
        KERNEL[:to_s].bind_call(object).b[/0x\h+(?=>\z)/]
      end

      private

      # Returns nil if the block raises. Another thread may remove a variable that was just listed, and a getter written
      # in C may raise.
      def quietly
        yield
      rescue StandardError, ScriptError
        nil
      end

      def list_module(out, owner)
        # The agent's copies of core classes have the same constants as the real ones.
        return if COPIES.key?(owner)

        constants_of(owner).each do |name, value|
          add(out, "constant", owner, name, value)
          Definitions.add(out, owner, name, value)
        end
        KERNEL[:instance_variables].bind_call(owner).each do |name|
          add(out, "class_ivar", owner, name, KERNEL[:instance_variable_get].bind_call(owner, name))
        end
        MODULE[:class_variables].bind_call(owner, false).each do |name|
          quietly { add(out, "class_variable", owner, name, MODULE[:class_variable_get].bind_call(owner, name)) }
        end
      end

      def without_deprecations
        wanted = Warning[:deprecated]
        Warning[:deprecated] = false if wanted
        yield
      ensure
        Warning[:deprecated] = true if wanted
      end

      def list_thread(out, thread)
        THREAD[:keys].bind_call(thread).each { |key| add(out, "fiber_local", thread, key, THREAD[:[]].bind_call(thread, key)) }
        THREAD[:thread_variables].bind_call(thread).each do |key|
          add(out, "thread_variable", thread, key, THREAD[:thread_variable_get].bind_call(thread, key))
        end
      end

      # Ruby's dump names instance variables only from 3.2 on, and even then only if none of them holds an immediate
      # value such as nil.
      def list_ivars(out, owner)
        KERNEL[:instance_variables].bind_call(owner).each do |name|
          line(out, "ivar", owner, name, KERNEL[:instance_variable_get].bind_call(owner, name))
        end
      end

      # Lists a variable, and then the instance variables of its value.
      def add(out, kind, owner, name, value)
        list_ivars(out, value) if line(out, kind, owner, name, value)
      end

      # Appends one line. The result is nil unless the value is an object whose own variables are worth listing.
      def line(out, kind, owner, name, value)
        case value
        when Integer then number(out, owner, name, value)
        when *UNNAMED then nil
        else out << [kind, kind == "global" ? "" : address(owner), address(value), name.to_s.b.tr("\t\r\n", " ")].join("\t") << "\n"
        end
      end

      def number(out, owner, name, value)
        out << "number\t#{address(owner)}\t#{value}\t#{name}\n" if NUMBERS.include?(name)
        nil
      end
    end
  end
end
