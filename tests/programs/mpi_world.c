// Prints its place in MPI's world. With the arguments RANK and ACTION, that rank misbehaves first:
// it aborts with the code that ACTION gives, or leaves without MPI_Finalize. Only the first
// attempt misbehaves. The sole argument "idle" makes it leave MPI alone.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "idle") == 0) return puts("idle") < 0;
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const char* restarts = getenv("TORCHELASTIC_RESTART_COUNT");
  if (argc == 3 && rank == atoi(argv[1]) && (restarts == NULL || atoi(restarts) == 0)) {
    if (strcmp(argv[2], "leave") == 0) return 0;
    MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
  }

  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm node;
  int node_size = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &node_size);
  MPI_Comm_free(&node);
  printf("rank %d of %d, sum %d, %d here\n", rank, size, sum, node_size);
  return MPI_Finalize();
}
