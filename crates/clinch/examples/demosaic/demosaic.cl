// The linear filters of Malvar, He and Cutler, "High-quality linear interpolation for demosaicing of
// Bayer-patterned color images" (2004), in sixteenths so that every device gives the same integers.

typedef struct { ushort red, green, blue; } Rgb;

// Mirrors about the edge pixel, which keeps a position's colour. Twice, for a side of two pixels.
int inside(int position, int side) {
    int last = side - 1;
    return min((int)abs(last - (int)abs(last - (int)abs(position))), last);
}

// `red_at` is where the red sample lies in each 2x2 cell, and `white` the largest value.
kernel void demosaic(global const ushort *raw, global Rgb *rgb, int2 red_at, ushort white) {
    int x = get_global_id(0), width = get_global_size(0);
    int y = get_global_id(1), height = get_global_size(1);
#define AT(dx, dy) raw[(size_t)inside(y + dy, height) * width + inside(x + dx, width)]
    int centre = AT(0, 0), corners = AT(-1, -1) + AT(1, -1) + AT(-1, 1) + AT(1, 1);
    int near_x = AT(-1, 0) + AT(1, 0), far_x = AT(-2, 0) + AT(2, 0);
    int near_y = AT(0, -1) + AT(0, 1), far_y = AT(0, -2) + AT(0, 2);

    // Estimates of the colour that is measured here, on all four sides, left and right, above and below, diagonally.
    int own = 16 * centre;
    int sides = 8 * centre + 4 * (near_x + near_y) - 2 * (far_x + far_y);
    int across = 10 * centre + 8 * near_x - 2 * (corners + far_x) + far_y;
    int down = 10 * centre + 8 * near_y - 2 * (corners + far_y) + far_x;
    int diagonal = 12 * centre + 4 * corners - 3 * (far_x + far_y);

    bool red_column = (x & 1) == red_at.x, red_row = (y & 1) == red_at.y;
    int red = red_row ? (red_column ? own : across) : (red_column ? down : diagonal);
    int green = red_row == red_column ? sides : own;
    int blue = red_row ? (red_column ? diagonal : down) : (red_column ? across : own);
#define ROUNDED(sixteenths) min(max(sixteenths + 8, 0) / 16, (int)white)
    rgb[(size_t)y * width + x] = (Rgb){ROUNDED(red), ROUNDED(green), ROUNDED(blue)};
}
