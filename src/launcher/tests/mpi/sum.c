/* Adds up the ranks. With an argument, the last rank aborts instead. */

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

/* Over TCP, MPICH 4.0 hangs in MPI_Finalize if a rank gets through its own goodbyes before another has sent its.
   So every pair of ranks talks both ways, and then all leave MPI alone until the slowest has done so too. */
static void prepare_to_finalize(int rank, int size) {
#ifdef MPICH
    for (int step = 1, received; step < size; step++)
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &received, 1, MPI_INT, (rank + size - step) % size, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sleep(2);
#endif
}

/* Enough for the libraries to copy straight from one process to another, which a container may forbid. */
enum { LENGTH = 1 << 18 };
static int ranks[LENGTH], sums[LENGTH];

int main(int count, char **arguments) {
    int rank, size, here;
    MPI_Comm node;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (count > 1 && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 9);
    ranks[LENGTH - 1] = rank;
    MPI_Allreduce(ranks, sums, LENGTH, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &here);
    if (rank == 0) printf("size %d sum %d here %d\n", size, sums[LENGTH - 1], here);
    fflush(stdout);
    prepare_to_finalize(rank, size);
    return MPI_Finalize();
}
