<?php
// Spins in leaf() under many kinds of stack, and prints each as debug_backtrace() has it.

function leaf()
{
    $frames = [];
    $location = ['file' => __FILE__, 'line' => 0];
    foreach (debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS) as $call) {
        $class = isset($call['class']) ? explode("\0", $call['class'])[0] . '::' : '';
        $frames[] = [$class . $call['function'], $location['file'] ?? null, $location['line'] ?? null];
        $location = $call;
    }
    $frames[] = ['{main}', $location['file'], $location['line']];
    echo '[', implode(',', array_map('quote', $frames)), "]\n";
    $end = cpu_time(getrusage()) + $GLOBALS['argv'][1];
    while (cpu_time(getrusage()) < $end) {
        for ($i = $sum = 0; $i < 9999; $i++) {
            $sum += $i % 7;
        }
    }
}

function cpu_time($usage)
{
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}

// PHP 7 may lack JSON.
function quote($frame)
{
    $text = fn($value) => $value === null ? 'null' : '"' . addcslashes($value, '\\"') . '"';
    return "[{$text($frame[0])},{$text($frame[1])}," . ($frame[2] ?? 'null') . ']';
}

function descend($depth)
{
    if ($depth % 2) {
        descend($depth - 1);
    } else {
        $depth ? descend($depth - 1) : leaf();
    }
}

class Base
{
    public static function make()
    {
        return (function () {
            leaf();
        })();
    }

    public function __call($name, $arguments)
    {
        static::make();
    }
}

class Shape extends Base
{
    public function __destruct()
    {
        leaf();
    }
}

function delegate($depth)
{
    if ($depth % 2) {
        yield from delegate($depth - 1);
    } else {
        $depth ? yield from delegate($depth - 1) : yield leaf();
    }
}

function main($depths)
{
    foreach ($depths as $depth) {
        descend($depth - 4);
    }
    (new Shape())->missing();
    (new class {
        public function run()
        {
            leaf();
        }
    })->run();
    iterator_to_array(delegate(0));
    foreach (delegate(5) as $value) {
    }
    array_map(fn($item) => leaf(), [1]);
    file_put_contents('included.php', "<?php\n\neval('leaf();');");
    require_once './included.php';
    unlink('included.php');
    if (class_exists('Fiber')) {
        $fiber = new Fiber(function () {
            leaf();
            Fiber::suspend();
            descend(1);
        });
        $fiber->start();
        $fiber->resume();
    }
}

main(array_slice($argv, 2));
