// In each turn it names its thread for the turn, runs code that has the turn's number in its name,
// and has that code freed. The code is a dynamic method, or a copy of this assembly that differs
// from the others in nothing but that name.
using System;
using System.Diagnostics;
using System.IO;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;
using static System.Runtime.CompilerServices.MethodImplOptions;

static class Churn
{
    const int SetName = 15, Spins = 2000000;
    static volatile int sink;

    [DllImport("libc")]
    static extern int prctl(int option, string name);

    [MethodImpl(NoInlining)]
    public static int Spin()
    {
        for (int i = 0; i < Spins; i++)
            sink++;
        return 0;
    }

    [MethodImpl(NoInlining)]
    public static int Turn0000000() => Spin() + 1;

    static void Call(string number, Func<int> code)
    {
        prctl(SetName, number);
        code();
        prctl(SetName, "between");
    }

    [MethodImpl(NoInlining)]
    static WeakReference RunAssembly(string number)
    {
        byte[] bytes = File.ReadAllBytes(typeof(Churn).Assembly.Location);
        int at = bytes.AsSpan().IndexOf(Encoding.ASCII.GetBytes(nameof(Turn0000000)));
        var context = new AssemblyLoadContext(null, isCollectible: true);

        Encoding.ASCII.GetBytes($"Turn{number}").CopyTo(bytes, at);
        Type copy = context.LoadFromStream(new MemoryStream(bytes)).GetType(nameof(Churn));

        Call(number, copy.GetMethod($"Turn{number}").CreateDelegate<Func<int>>());
        context.Unload();
        return new WeakReference(context, trackResurrection: true);
    }

    [MethodImpl(NoInlining)]
    static WeakReference RunDynamic(string number)
    {
        var method = new DynamicMethod($"Turn{number}", typeof(int), null, typeof(Churn));
        ILGenerator code = method.GetILGenerator();

        code.Emit(OpCodes.Call, typeof(Churn).GetMethod(nameof(Spin)));
        code.Emit(OpCodes.Not);
        code.Emit(OpCodes.Ret);
        Call(number, method.CreateDelegate<Func<int>>());
        return new WeakReference(method, trackResurrection: true);
    }

    public static void Run(double seconds, string sort)
    {
        var clock = Stopwatch.StartNew();

        for (int turn = 1; clock.Elapsed.TotalSeconds < seconds; turn++) {
            var code = sort == "dynamic" ? RunDynamic($"{turn:D7}") : RunAssembly($"{turn:D7}");

            while (code.IsAlive) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }
}
