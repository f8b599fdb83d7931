// Spends its time entering and leaving small methods, so that samples fall on every instruction of
// their prologues, epilogues and stubs. With an argument, another thread collects garbage meanwhile.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

static class Tiny
{
    interface IShape
    {
        int Sides(int turn);
    }

    class Line : IShape
    {
        public int Sides(int turn) => Bare(turn);
    }

    struct Square : IShape
    {
        public int Sides(int turn) => Bare(turn) + 4;
    }

    class Circle : IShape
    {
        public int Sides(int turn) => 0;
    }

    static IShape[] shapes;
    static Func<int, int> function;
    static object stored;

    [DllImport("libc")]
    static extern int abs(int number);

    [MethodImpl(NoInlining)]
    static int Bare(int turn) => turn + 1;

    [MethodImpl(NoInlining)]
    static int Frameless(int turn) => Bare(turn) + 1;

    [MethodImpl(NoInlining)]
    static int Saving(int turn) => Frameless(turn) * Bare(turn) + Bare(turn + 1) * abs(turn);

    [MethodImpl(NoInlining)]
    static int Jumping(int turn) => (turn % 8) switch {
        0 => Bare(turn),
        1 => Frameless(turn),
        2 => function(turn),
        3 => Saving(turn),
        4 => shapes[turn / 8 % 3].Sides(turn),
        _ => turn,
    };

    [MethodImpl(NoInlining)]
    static int Allocating(int turn)
    {
        Span<int> some = stackalloc int[turn % 4 + 1];

        stored = shapes[turn % 3];
        return Bare(some[0]) + "some text".IndexOf((char)turn);
    }

    [MethodImpl(NoInlining)]
    static int Finishing(int turn)
    {
        try {
            return Bare(turn);
        } finally {
            Bare(turn);
        }
    }

    [MethodImpl(NoInlining)]
    static int Outer(int turn) =>
        Jumping(turn) + Allocating(turn) + Finishing(turn) + shapes[turn % 3].Sides(turn);

    static void Collect()
    {
        for (;; Thread.Sleep(1))
            GC.Collect(0);
    }

    [MethodImpl(NoInlining)]
    public static void Run(double seconds, string[] options)
    {
        shapes = new IShape[] { new Line(), new Square(), new Circle() };
        function = Bare;
        if (options.Length > 0)
            new Thread(Collect) { IsBackground = true }.Start();
        for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < seconds;)
            for (int turn = 0; turn < 100000; turn++)
                Outer(turn);
    }
}
