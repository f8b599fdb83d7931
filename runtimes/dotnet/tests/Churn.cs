// In each turn it names its thread for the turn, runs code that has the turn's number in its name,
// and has that code freed. The code is a dynamic method, an emitted assembly, or a copy of this
// assembly that differs from the others in nothing but that name.
using System;
using System.Diagnostics;
using System.IO;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;
using static System.Reflection.Emit.AssemblyBuilderAccess;
using static System.Reflection.MethodAttributes;
using static System.Runtime.CompilerServices.MethodImplOptions;

public static class Churn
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

    static void EmitCall(ILGenerator code)
    {
        code.Emit(OpCodes.Call, typeof(Churn).GetMethod(nameof(Spin)));
        code.Emit(OpCodes.Not);
        code.Emit(OpCodes.Ret);
    }

    [MethodImpl(NoInlining)]
    static WeakReference RunEmitted(string number)
    {
        var assembly = AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), RunAndCollect);
        TypeBuilder builder = assembly.DefineDynamicModule("Emitted").DefineType(nameof(Churn));

        EmitCall(builder.DefineMethod($"Turn{number}", Public | Static, typeof(int), null).GetILGenerator());
        Type type = builder.CreateType();

        Call(number, type.GetMethod($"Turn{number}").CreateDelegate<Func<int>>());
        return new WeakReference(type, trackResurrection: true);
    }

    [MethodImpl(NoInlining)]
    static WeakReference RunDynamic(string number)
    {
        var method = new DynamicMethod($"Turn{number}", typeof(int), null, typeof(Churn));

        EmitCall(method.GetILGenerator());
        Call(number, method.CreateDelegate<Func<int>>());
        return new WeakReference(method, trackResurrection: true);
    }

    public static void Run(double seconds, string sort)
    {
        Func<string, WeakReference> run = sort switch {
            "dynamic" => RunDynamic,
            "emitted" => RunEmitted,
            _ => RunAssembly,
        };
        var clock = Stopwatch.StartNew();

        for (int turn = 1; clock.Elapsed.TotalSeconds < seconds; turn++) {
            WeakReference code = run($"{turn:D7}");

            while (code.IsAlive) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }
}
