// The scalars of the method stay on the device, each in a buffer of one element.

// Zero once the residual is, where the method has nothing left to do.
float ratio(float top, float bottom) {
    return bottom > 0 ? top / bottom : 0;
}

// One work item for each entry. `covariance` in main.rs is the same function.
kernel void covariances(global const float *points, global float *matrix, float reach, float noise) {
    size_t column = get_global_id(0), row = get_global_id(1);
    float distance = (points[row] - points[column]) / reach;
    matrix[row * get_global_size(0) + column] = exp(-0.5f * distance * distance) + (row == column ? noise : 0);
}

// Moves the solution as far along the direction as helps, and the residual with it.
kernel void descend(global float *solution, global float *residual, global const float *direction,
                    global const float *image, global const float *error, global const float *curvature) {
    size_t i = get_global_id(0);
    float length = ratio(*error, *curvature);
    solution[i] += length * direction[i];
    residual[i] -= length * image[i];
}

// Makes the next direction conjugate to the earlier ones.
kernel void turn(global float *direction, global const float *residual, global const float *error,
                 global const float *earlier_error) {
    size_t i = get_global_id(0);
    direction[i] = residual[i] + ratio(*error, *earlier_error) * direction[i];
}
