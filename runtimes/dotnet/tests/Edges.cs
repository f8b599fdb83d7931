// Spends its time in frames that are not what they seem.
using System;
using System.Diagnostics;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

static unsafe class Edges
{
    static volatile int sink;

    [DllImport("libc")]
    static extern byte* mmap(nint address, nint size, int protection, int flags, int fd, nint offset);

    // Optimized, its first instruction is the one that faults.
    [MethodImpl(NoInlining)]
    static int AtOnce(int[] missing) => missing.Length;

    [MethodImpl(NoInlining)]
    static int Later(int[] missing)
    {
        sink = 1;
        return missing.Length; // faults
    }

    static Action Faulting(Func<int[], int> method) => () => {
        try {
            method(null);
        } catch (NullReferenceException) {
        }
    };

    // Another compiler's code, which spins with its own address, after a call, on top of the stack.
    static Action Foreign()
    {
        const int readWriteExecute = 7, privateAnonymous = 0x22;
        byte* page = mmap(0, 4096, readWriteExecute, privateAnonymous, -1, 0);

        // push %rbp; mov %rsp, %rbp; call 1f; 1: mov $1000000, %ecx; 2: dec %ecx; jnz 2b; leave; ret
        Convert.FromHexString("554889e5e800000000b940420f00ffc975fcc9c3").CopyTo(new Span<byte>(page, 20));
        return () => ((delegate* unmanaged<void>)page)();
    }

    [MethodImpl(NoInlining)]
    public static void Spin()
    {
        for (int i = 0; i < 1000000; i++)
            sink++;
    }

    [MethodImpl(NoInlining)]
    public static void Nothing()
    {
    }

    // Before .NET 10, its start has to be searched for through all of its code.
    static Action Huge()
    {
        var method = new DynamicMethod("Huge", null, null, typeof(Edges));
        ILGenerator code = method.GetILGenerator();

        for (int i = 0; i < 30000; i++)
            code.Emit(OpCodes.Call, typeof(Edges).GetMethod(nameof(Nothing)));
        code.Emit(OpCodes.Call, typeof(Edges).GetMethod(nameof(Spin)));
        code.Emit(OpCodes.Ret);
        return method.CreateDelegate<Action>();
    }

    public static void Run(double seconds)
    {
        foreach (Action edge in new[] { Faulting(AtOnce), Faulting(Later), Foreign(), Huge() })
            for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < seconds;)
                edge();
    }
}
