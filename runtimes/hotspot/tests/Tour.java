import java.lang.management.ManagementFactory;
import java.util.function.IntSupplier;

/** Calls leaf() again and again under several stacks, and prints each as the JVM sees it. */
public class Tour {
    static boolean isNew;
    static volatile int sink;

    static void print() {
        StringBuilder text = new StringBuilder();
        for (StackTraceElement frame : Oracle.frames())
            text.append(frame.getClassName() + "." + frame.getMethodName() + "," + frame.getFileName()
                        + "," + frame.getLineNumber() + " ");
        System.out.println(text);
        isNew = false;
    }

    static int leaf() {
        if (isNew)
            print();
        int sum = 0;
        for (long i = 0; i < 20000; i++)
            sum += sink;
        return sum;
    }

    static int inner() { return leaf() + 1; }

    static int outer() { return inner() + 1; }

    static int descend(int depth) {
        if (depth % 2 == 1)
            return descend(depth - 1) + 1;
        return depth == 0 ? outer() : descend(depth - 1) + 2;
    }

    /** Its operand stack is larger than its callee's frame, which on arm64 then lies within it. */
    static synchronized int locked() {
        long n = sink;
        return outer() + (int) (n + (n + (n + (n + (n + (n + (n + (n + (n + (n + (n + (n + (n + (n + (n + n)))))))))))))));
    }

    /** Calls back descend(), by way of a native function. */
    static native int across(int depth);

    static class Only {
        int value() { return 1; }
    }

    static class Second extends Only {
        int value() { return 2; }
    }

    /** Its compiled code takes Only to have no subclass, and is on the stack when one is loaded. */
    static int assuming(Only only, IntSupplier work) { return only.value() + work.getAsInt(); }

    static int invalidate(double seconds) {
        try {
            Class.forName("Tour$Second");
        } catch (ClassNotFoundException missing) {
            throw new AssertionError(missing);
        }
        repeat(seconds, Tour::outer);
        return 0;
    }

    static long cpuTime() { return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime(); }

    /** The time counts from after the first turn, which prints. Reading the clock is slow too. */
    static void repeat(double seconds, IntSupplier work) {
        long end = 0;
        isNew = true;
        for (int turn = 1; turn % 16 != 0 || cpuTime() < end; turn++) {
            work.getAsInt();
            if (turn == 1)
                end = cpuTime() + (long) (seconds * 1e9);
        }
    }

    public static void main(String[] arguments) {
        double seconds = Double.parseDouble(arguments[0]);
        System.load(arguments[1]);
        repeat(seconds, () -> descend(2));
        repeat(seconds, () -> descend(1492));
        repeat(seconds, Tour::locked);
        repeat(seconds, () -> across(3));
        IntSupplier[] idle = {() -> 1, () -> 2, () -> 3};
        for (int turn = 0; turn < 300000; turn++)
            assuming(new Only(), idle[turn % 3]);
        assuming(new Only(), () -> invalidate(seconds));
    }
}
