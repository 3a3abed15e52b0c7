# frozen_string_literal: true

module HeapscopeAgent
  # Finds the compiled code that contains a line of source. A `Watch` needs that as the target of a TracePoint, so that
  # only this method or block is slowed down. It also turns backtraces into plain values for the recorder.
  module Code
    # These match the labels of a class's body and of a file's top level.
    BODY = /\A(?:<(?:class|module):|singleton class)/.freeze
    SCRIPT = /\A<(?:main|top )/.freeze

    # The compiled code of one method, block or script, with its real path and the range of lines that it spans.
    Piece = Struct.new(:compiled, :path, :lines) do
      def self.of(compiled)
        last = compiled.trace_points.map(&:first).max.to_i
        compiled.each_child { |child| last = [last, of(child).lines.end].max } if SCRIPT.match?(compiled.label)
        new(compiled, Code.real(compiled.absolute_path || compiled.path), compiled.first_lineno..last)
      end

      def covers?(other)
        path == other.path && lines.cover?(other.lines)
      end
    end

    @scripts = ObjectSpace::WeakMap.new

    class << self
      # Notes a script as it is compiled, without keeping it alive. A loop at the top of a script belongs to no method,
      # and Ruby offers no way to find its code later.
      def remember_script(compiled)
        @scripts[compiled] = true
      end

      # The file and line of a Proc, a Binding or a method.
      def source_of(code)
        Proc === code ? PROC[:source_location].bind_call(code) : code.source_location # rubocop:disable Style/CaseEquality
      end

      # The files with code that can touch the variables of `owner`. For a Proc or a Binding that is its own file. For
      # another object it is the files that define its methods, without those that all objects or classes have.
      def files_of(owner)
        return source_of(owner).to_a.first(1).map { |path| real(path) } if Proc === owner || Binding === owner # rubocop:disable Style/CaseEquality

        types = Module === owner ? [Names.singleton_of(owner), owner].compact : [KERNEL[:class].bind_call(owner)] # rubocop:disable Style/CaseEquality
        modules = types.flat_map { |type| MODULE[:ancestors].bind_call(type) }.reject { |it| MODULE[:<=].bind_call(Class, it) }
        modules.flat_map { |it| methods_of(it).filter_map { |method| method.source_location&.first } }.uniq.map { |path| real(path) }
      end

      # A Hash from real paths to the `Piece`s in that file, for the files named in `paths`.
      def pieces_in(paths)
        names = paths.to_h { |path| [File.basename(path), true] }
        wanted = Hash.new { |known, path| known[path] = path && names.key?(File.basename(path)) }
        callables = callables_where { |it| wanted[source_of(it)&.first] }
        compiled = callables.filter_map { |it| CompiledCode.of(it) } + @scripts.keys.select { |it| wanted[it.path] }
        compiled.uniq.map { |it| Piece.of(it) }.group_by(&:path)
      end

      # The innermost piece that contains the line, among `pieces` and the blocks inside them, or nil. A class's body is
      # never returned, and a whole script only if `may_be_script`.
      def piece_at(pieces, line, may_be_script)
        piece = pieces.select { |it| it.lines.cover?(line) }.min_by { |it| [it.lines.begin == line && block?(it) ? 1 : 0, it.lines.size] }
        while piece && (inner = inner_piece(piece, line))
          piece = inner
        end
        piece unless piece.nil? || BODY.match?(piece.compiled.label) || (SCRIPT.match?(piece.compiled.label) && !may_be_script)
      end

      # Copies a backtrace into plain values. Ruby's own location objects would keep code and classes alive.
      def frames(locations)
        locations.map { |it| [it.absolute_path, it.path.to_s, it.lineno, it.label] }
      end

      # Turns the result of `frames` into what the recorder reads, and leaves out the agent's own frames.
      def places(frames)
        all = frames.map { |absolute_path, path, line, label| { file: absolute_path || real(path), line: line, method: label } }
        all.reject { |place| place[:file].start_with?(DIRECTORY) }
      end

      # The path with its links resolved, or unchanged if there is no such file.
      def real(path)
        File.realpath(path)
      rescue SystemCallError, ArgumentError
        path
      end

      private

      def block?(piece)
        piece.compiled.label.start_with?("block ")
      end

      # The piece directly inside `piece` that contains the line. A block's first line, such as `rows.each do |row|`,
      # counts as the surrounding code's, unless that is a script.
      def inner_piece(piece, line)
        piece.compiled.to_enum(:each_child).lazy.select { |child| child.first_lineno <= line }.map { |child| Piece.of(child) }.find do |it|
          it.lines.cover?(line) && !it.compiled.label.start_with?("rescue ", "ensure ") &&
            (it.lines.begin < line || !block?(it) || SCRIPT.match?(piece.compiled.label))
        end
      end

      # All methods and Procs for which the block is true. They are filtered module by module, because Method objects
      # for the whole application at once would make its heap grow for good.
      def callables_where(&is_wanted)
        modules = ObjectSpace.each_object(Module).to_a
        methods = modules.flat_map { |it| (methods_of(it) + methods_of(Names.singleton_of(it))).select(&is_wanted) }
        methods + ObjectSpace.each_object(Proc).select(&is_wanted)
      end

      def methods_of(owner)
        return [] unless owner

        names = MODULE[:instance_methods].bind_call(owner, false) + MODULE[:private_instance_methods].bind_call(owner, false)
        names.map { |name| Core.own_method(owner, name) }
      rescue NameError
        []
      end
    end
  end
end
