# Writes a profile with the records of another many times over, without holding them all.
#
#   ruby long-profile.rb IN.dump TIMES OUT.dump
source, times, out = ARGV
profile = Marshal.load(File.binread(source)) # rubocop:disable Security/MarshalLoad
raw = profile.fetch(:raw)
# Integers are never links, so the elements of one Marshal can stand in another.
header = ->(length) { "[".b + Marshal.dump(length).byteslice(3..) }
elements = Marshal.dump(raw).byteslice((2 + header.call(raw.size).bytesize)..)
rest = profile.reject { |key, _| key.start_with?("raw") }.merge(samples: profile[:samples] * Integer(times), raw: [])

File.open(out, "wb") do |io|
  io.write(Marshal.dump(rest).delete_suffix(header.call(0)), header.call(raw.size * Integer(times)))
  Integer(times).times { io.write(elements) }
end
