/* Uses the PMI library as Open MPI does. With the argument abort or exit, the last rank does that instead. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PMI(name, types, ...) if (((int (*) types)dlsym(library, "PMI_" #name))(__VA_ARGS__)) return puts(#name), 1

int main(int count, char **arguments) {
    void *library = dlopen(getenv("FLUX_PMI_LIBRARY_PATH"), RTLD_NOW);
    char name[256], key[64], value[1024], mapping[1024];
    int spawned, rank, size, here;
    if (!library) return puts(dlerror()), 1;
    PMI(Init, (int *), &spawned);
    PMI(Get_rank, (int *), &rank);
    PMI(Get_size, (int *), &size);
    PMI(Get_clique_size, (int *), &here);
    PMI(KVS_Get_my_name, (char *, int), name, sizeof name);
    if (count > 1 && rank == size - 1) {
        if (strcmp(arguments[1], "exit") == 0) return 9;
        PMI(Abort, (int, char *), 9, "asked to");
    }
    sprintf(key, "key%d", rank);
    sprintf(value, "rank %d ", rank);
    PMI(KVS_Put, (char *, char *, char *), name, key, value);
    PMI(Barrier, (void));
    sprintf(key, "key%d", (rank + 1) % size);
    PMI(KVS_Get, (char *, char *, char *, int), name, key, value, sizeof value);
    PMI(KVS_Get, (char *, char *, char *, int), name, "PMI_process_mapping", mapping, sizeof mapping);
    PMI(Barrier, (void));
    printf("%d of %d, %d here, next says [%s], %s\n", rank, size, here, value, mapping);
    PMI(Finalize, (void));
}
