# Usage: ruby churn.rb SECONDS
# Turn N makes a class with N in its names, heats it and drops it. Meanwhile the thread has the name N.
# The classes are alike in all else, and so take each other's places.
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

finish = now + ARGV[0].to_f
Thread.new do
  (1_000_000..).each do |turn|
    break if now > finish

    eval(<<~SOURCE, TOPLEVEL_BINDING, "script#{turn}.rb")
      class Class#{turn}
        def inner#{turn}(i) = i % 7
        def outer#{turn} = 2000.times { |i| inner#{turn}(i) }
        BLOCK = proc { 40.times { new.outer#{turn} } }
      end
    SOURCE
    Thread.current.name = turn.to_s
    Object.const_get("Class#{turn}")::BLOCK.call
    Thread.current.name = "between"
    Object.send(:remove_const, "Class#{turn}")
    turn % 16 == 0 ? GC.compact : GC.start
  end
end.join
