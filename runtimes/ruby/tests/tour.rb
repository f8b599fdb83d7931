# Usage: ruby tour.rb SECONDS DEPTH...
# Calls leaf under every kind of stack. Each time, that prints its stack as Ruby has it, and spins.
SECONDS = ARGV.shift.to_f
$is_quiet = false

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def leaf
  return 0 if $is_quiet

  calls = caller_locations(0).map do |call|
    "[#{call.label.dump},#{(call.absolute_path || call.path)&.dump || 'null'},#{call.lineno}]"
  end
  $stdout.syswrite("[#{calls.join(',')}]\n")
  finish = now + SECONDS
  while now < finish
    i = 0
    i += 1 while i < 99_999
  end
  0
end

def descend(depth) = depth.zero? ? leaf : descend(depth - 1) + 1

module Shapes
  module Sized
    def size = leaf
    def self.describe = leaf
  end

  class Square
    include Sized
    @note = "Other".freeze

    def initialize(is_leaf = false) = (leaf if is_leaf)
    def area = [1].each { [2].each_index { leaf } }
    def <=>(_other) = leaf
    def method_missing(_name) = leaf
    def self.create = new(true)
    define_method(:defined) { leaf }
    alias surface area

    def rescuing
      raise "on purpose"
    rescue RuntimeError
      leaf
    end

    def evaluating = eval("\n\nleaf", binding, "evaluated.rb")

    # Its table of lines is too long to be written out.
    class_eval("def long\n#{"@count = [@count].size\n" * 300}leaf\nend", "long.rb")
  end

  Late = Class.new { @note = "Other".freeze }
  class Late
    def named = leaf
  end
end

def hot(depth) = depth.zero? ? [1].sum { leaf } : hot(depth - 1) + 1

ARGV.each { |depth| descend(depth.to_i - 5) }
square = Shapes::Square.new
square.area
square.surface
square.size
square.anything
square.defined
square.rescuing
square.evaluating
square.long
[square, Shapes::Square.new].sort
Shapes::Sized.describe
Shapes::Square.create
Shapes::Late.new.named
Class.new { def anonymous = leaf }.new.anonymous
def square.own = leaf
square.own
class Body; leaf; end
Thread.new { descend(1) }.join
Fiber.new { Fiber.new { descend(2) }.resume }.resume
Enumerator.new { |items| items << leaf }.next
(0..200).each do |turn|
  $is_quiet = turn < 200
  hot(3)
end
