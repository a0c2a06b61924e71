/* Each rank sends the edge of its cells to the next. The odd ranks send it before its download has finished. */
#include "scene.h"
#include <mpi.h>
enum { EDGE = 4 };

int main(int count, char **arguments) {
    int rank, size, edge[EDGE] = {0}, halo[EDGE];
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    Scene s = scene_open(EDGE, rank);
    launch(&s, s.queue, NULL, NULL);
    download(&s, rank % 2 == 0 || count > 1, edge, NULL);
    MPI_Sendrecv(edge, EDGE, MPI_INT, (rank + 1) % size, 0, halo, EDGE, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    scene_close(&s);
    MPI_Finalize();
    return 0;
}
