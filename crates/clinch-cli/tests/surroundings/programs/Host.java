import java.nio.ByteBuffer;

/** Runs the pipeline from Java, whose virtual machine uses SIGSEGV for itself: `Host LIBRARY correct|bug`. */
public class Host {
    static native ByteBuffer open();
    static native void start(int round);
    static native long finish();
    static native void close();

    static int[] missing;

    static void runRound(ByteBuffer input, int round, boolean buggy) {
        start(round);
        if (buggy) input.putInt(input.capacity() / 2, -1);
        int caught = 0;
        try {
            caught = missing.length;
        } catch (NullPointerException expected) {
            caught++;
        }
        System.gc();
        System.out.println("round " + round + ": " + finish() + " " + caught);
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.load(arguments[0]);
        ByteBuffer input = open();
        for (int i = 0; i < 4; i++) {
            int round = i;
            Thread thread = new Thread(() -> runRound(input, round, arguments[1].equals("bug")));
            thread.start();
            thread.join();
        }
        close();
    }
}
