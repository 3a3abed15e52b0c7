# Writes a dump with the objects of another many times over, each copy at addresses of its own.
#
#   ruby tile-dump.rb IN.json TIMES OUT.json
source, times, out = ARGV
# A 64-bit Linux process has its heap under 0x7f… and 0x55… or 0x56…, so those two digits number the copies.
shift = lambda do |text, copy|
  %w[7f 55 56].each_with_index { |top, index| text.gsub!("\"0x#{top}", format("\"0x%x", 0x80 + (3 * copy) + index)) }
  text
end

File.open(source, "rb") do |input|
  roots = input.each_line.take_while { |line| line.start_with?('{"type":"ROOT"') }.join
  File.open(out, "wb") do |io|
    Integer(times).times { |copy| io.write(shift.call(roots.dup, copy)) }
    Integer(times).times do |copy|
      input.seek(roots.bytesize)
      io.write(shift.call(input.read(1 << 24) << input.gets.to_s, copy)) until input.eof?
    end
  end
end
