/* Adds up the ranks. With an argument, the last rank aborts instead. */

#include <mpi.h>
#include <stdio.h>

int main(int count, char **arguments) {
    int rank, size, sum, here;
    MPI_Comm node;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (count > 1 && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 9);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &here);
    if (rank == 0) printf("size %d sum %d here %d\n", size, sum, here);
    return MPI_Finalize();
}
