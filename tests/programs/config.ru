SEEN = []
run(lambda do |env|
  SEEN << env["PATH_INFO"].dup
  [200, {}, [Process.pid.to_s]]
end)
