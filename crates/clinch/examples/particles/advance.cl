// Positions are in micrometres and a step is the unit of time. Integers let the host check every bit.

typedef struct { int x, y, vx, vy; } Spark;

// `advanced` in main.rs is the same rule.
kernel void advance(global Spark *sparks, int gravity) {
    Spark spark = sparks[get_global_id(0)];
    spark.vx -= spark.vx / 64;
    spark.vy -= spark.vy / 64 + gravity;
    spark.x += spark.vx;
    spark.y += spark.vy;
    if (spark.y < 0) {
        spark.y = -spark.y;
        spark.vy = -spark.vy / 2;
    }
    sparks[get_global_id(0)] = spark;
}
