import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

/** As locks/primitives.c, for platform threads and for virtual ones. */
public class Waiters {
    static final ReentrantLock LOCK = new ReentrantLock();
    static final Semaphore SEMAPHORE = new Semaphore(0);
    static final Object MONITOR = new Object();

    static void say(String name, long start, int contends) {
        long waited = System.nanoTime() - start;
        System.out.println("Waiters.".concat(name).concat(" ").concat(Long.toString(waited * contends)));
    }

    static void lock(String name) {
        long start = System.nanoTime();
        LOCK.lock();
        LOCK.unlock();
        say(name, start, 1);
    }

    static void monitor(String name) {
        long start = System.nanoTime();
        synchronized (MONITOR) {
            MONITOR.notify();
        }
        say(name, start, 1);
    }

    /** Its threads must not contend for anything: a lock, a class that is being linked, or the output. */
    static void condition(long milliseconds) {
        ReentrantLock guard = new ReentrantLock();
        guard.lock();
        try {
            guard.newCondition().await(milliseconds, TimeUnit.MILLISECONDS);
        } catch (InterruptedException unexpected) {
            throw new IllegalStateException(unexpected);
        }
        guard.unlock();
    }

    static void platformSemaphore() {
        long start = System.nanoTime();
        SEMAPHORE.acquireUninterruptibly();
        say("platformSemaphore", start, 1);
    }

    static void platformLock() { lock("platformLock"); }
    static void virtualLock() { lock("virtualLock"); }
    static void platformMonitor() { monitor("platformMonitor"); }
    static void virtualMonitor() { monitor("virtualMonitor"); }
    static void platformCondition() { condition(200); }
    static void virtualCondition() { condition(200); }

    /** A virtual thread cannot leave its carrier while it initializes a class. */
    static class Pinned {
        static {
            lock("pinnedLock");
        }
    }

    static void pinnedLock() { new Pinned(); }

    public static void main(String[] arguments) throws Exception {
        Thread.ofVirtual().start(Thread::yield).join();
        Thread.ofVirtual().start(() -> condition(1)).join();
        say("platformCondition", 0, 0);
        say("virtualCondition", 0, 0);
        Thread.sleep(400);

        Thread[] threads;
        LOCK.lock();
        synchronized (MONITOR) {
            threads = new Thread[] {
                Thread.ofPlatform().start(Waiters::platformLock),
                Thread.ofPlatform().start(Waiters::platformMonitor),
                Thread.ofPlatform().start(Waiters::platformSemaphore),
                Thread.ofPlatform().start(Waiters::platformCondition),
                Thread.ofVirtual().start(Waiters::virtualLock),
                Thread.ofVirtual().start(Waiters::virtualMonitor),
                Thread.ofVirtual().start(Waiters::virtualCondition),
                Thread.ofVirtual().start(Waiters::pinnedLock),
            };
            Thread.sleep(500);
        }
        LOCK.unlock();
        SEMAPHORE.release();
        for (Thread thread : threads) {
            thread.join();
        }
    }
}
