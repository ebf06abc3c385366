import java.util.stream.IntStream;

/** Counts primes with a parallel stream. */
public class Primes {
  static boolean isPrime(int number) {
    for (int factor = 2; factor * factor <= number; factor++) if (number % factor == 0) return false;
    return true;
  }

  public static void main(String[] arguments) {
    double seconds = Double.parseDouble(System.getenv("RUN_SECONDS")), elapsed;
    long start = System.nanoTime(), steps = 0, result;
    do {
      result = IntStream.range(2, 2_000_000).parallel().filter(Primes::isPrime).count();
      steps++;
      elapsed = (System.nanoTime() - start) / 1e9;
    } while (elapsed < seconds);
    System.out.println("result: " + result + "\nrate: " + steps / elapsed);
  }
}
