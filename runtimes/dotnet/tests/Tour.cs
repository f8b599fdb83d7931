// Calls Leaf() at some depths, and then under every kind of stack. That prints its stack as the
// runtime has it, and spins.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.FSharp.Collections;
using Microsoft.FSharp.Core;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Sights;

static unsafe class Tour
{
    static double seconds;
    static volatile int sink;

    static string Describe(StackFrame frame)
    {
        var method = frame.GetMethod();
        Type type = method.DeclaringType;
        string owner = (type?.IsGenericType == true ? type.GetGenericTypeDefinition() : type)?.FullName;
        string name = owner == null ? method.Name : $"{owner.Replace('+', '.')}.{method.Name}";
        bool isExtern = method is MethodInfo && type != null && method.GetMethodBody() == null;

        return $"{name}|{frame.GetFileName()}|{frame.GetFileLineNumber()}|{isExtern}";
    }

    [MethodImpl(NoInlining)]
    public static int Leaf()
    {
        Console.WriteLine(string.Join('\t', new StackTrace(true).GetFrames().Select(Describe)));
        for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < seconds;)
            for (int i = 0; i < 100000; i++)
                sink++;
        return 0;
    }

    // Optimized, it is too small to keep a frame pointer.
    [MethodImpl(NoInlining)]
    static int Descend(int depth) => (depth > 1 ? Descend(depth - 1) : Leaf()) + 1;

    class Box<T> : IComparable<Box<T>>
    {
        [MethodImpl(NoInlining)]
        public static int Open<U>(U other) => Leaf() + 1;

        public int CompareTo(Box<T> other) => Open(other);
    }

    struct Größe
    {
        [MethodImpl(NoInlining)]
        public override string ToString() => Leaf().ToString();
    }

    class Lazily
    {
        public static readonly int Value;

        static Lazily() => Value = Leaf();
    }

    // The framework's precompiled code disposes of it in a handler.
    class Failing : IEnumerable<object>, IEnumerator<object>
    {
        public object Current => null;
        public bool MoveNext() => throw new InvalidOperationException();
        public void Reset() { }
        [MethodImpl(NoInlining)]
        public void Dispose() => sink = Leaf();
        public IEnumerator<object> GetEnumerator() => this;
        IEnumerator IEnumerable.GetEnumerator() => this;
    }

    [MethodImpl(NoInlining)]
    static void Throw() => throw new InvalidOperationException();

    [MethodImpl(NoInlining)]
    static void Handlers(int turns)
    {
        // With enough turns, optimized code takes over in the middle of the method.
        for (int i = 0; i < turns; i++)
            sink++;
        try {
            try {
                Throw();
            } finally {
                sink = Leaf();
            }
        } catch (InvalidOperationException) {
            sink = Leaf();
        } finally {
            sink = Leaf();
        }
        try {
            sink = new List<object>(new Failing()).Count;
        } catch (InvalidOperationException) {
        }
    }

    // Its handler runs on top of a signal's.
    [MethodImpl(NoInlining)]
    static void Fault(int[] missing)
    {
        try {
            sink = missing[0];
        } catch (NullReferenceException) {
            sink = Leaf();
        }
    }

    // Its filter runs while the frames that threw are still live.
    [MethodImpl(NoInlining)]
    static void Filter()
    {
        try {
            Throw();
        } catch (InvalidOperationException) when (Leaf() == 0) {
        }
    }

    [MethodImpl(NoInlining)]
    static int LargeFrame(int size)
    {
        Span<byte> some = stackalloc byte[size];

        return Leaf() + some[size - 1];
    }

    static IEnumerable<int> Iterator()
    {
        yield return Leaf();
    }

    delegate int Comparison(int* left, int* right);

    [DllImport("libc")]
    static extern void qsort(int* items, nint count, nint size, nint comparison);

    [UnmanagedCallersOnly]
    static int Compare(int* left, int* right) => Leaf() + 1;

    [MethodImpl(NoInlining)]
    static void Sort(nint comparison)
    {
        int* items = stackalloc int[] { 1, 2 };

        qsort(items, 2, sizeof(int), comparison);
    }

    static Func<int> Emit()
    {
        var method = new DynamicMethod("Emitted", typeof(int), null, typeof(Tour));
        ILGenerator code = method.GetILGenerator();

        code.Emit(OpCodes.Call, typeof(Tour).GetMethod("Leaf"));
        code.Emit(OpCodes.Not);
        code.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int>>();
    }

    [MethodImpl(NoInlining)]
    public static void Run(double spin, string[] depths)
    {
        Comparison marshalled = (left, right) => Leaf() + 1;
        var thread = new Thread(() => sink = Leaf());

        seconds = spin;
        foreach (string depth in depths)
            Descend(int.Parse(depth) - 3);
        Box<int>.Open("value type");
        Box<string>.Open(1.5);
        new List<Box<object>> { new(), new() }.Sort();
        Array.ForEach(new Größe[1], each => sink = ((object)each).ToString().Length);
        new List<Größe> { new() }.ForEach(each => sink = Leaf());
        sink = Lazily.Value;
        Handlers(0);
        Handlers(1000000);
        LargeFrame(100000);
        sink = Iterator().Sum();
        Sort((nint)(delegate* unmanaged<int*, int*, int>)&Compare);
        Sort(Marshal.GetFunctionPointerForDelegate(marshalled));
        GC.KeepAlive(marshalled);
        Emit()();
        // The library is precompiled, and has a PDB.
        ArrayModule.Iterate(FuncConvert.FromAction<object>(each => sink = Leaf()), new object[1]);
        Fault(null);
        Filter();
        typeof(Tour).GetMethod("Leaf").Invoke(null, null);
        thread.Start();
        thread.Join();
        Awaiting.Run().Wait();
    }
}

static class Awaiting
{
    public static async Task<int> Run()
    {
        await Task.Yield();
        return Tour.Leaf();
    }
}
