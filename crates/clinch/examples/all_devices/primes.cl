// Trial division, so pieces further along take longer and no fixed split of the job is fair.
kernel void test_primes(global uchar *is_prime, uint first) {
    uint number = first + get_global_id(0);
    bool prime = number == 2 || (number > 2 && number % 2 == 1);
    for (uint divisor = 3; prime && (ulong)divisor * divisor <= number; divisor += 2)
        prime = number % divisor != 0;
    is_prime[get_global_id(0)] = prime;
}
