/* A stand-in for llama-bench, which prints made-up rows. It reads its build and its speed from release.txt beside it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words) {
    const char *first = count > 1 ? words[1] : "";
    if (!strcmp(first, "crash")) return *(volatile int *) NULL;
    if (!strcmp(first, "abort")) {
        fputs("ggml.c:7: no room for 4096 nodes\n", stderr);
        fflush(stderr);
        abort();
    }
    if (!strcmp(first, "echo")) {
        for (int index = 2; index < count; index++) puts(words[index]);
        return 0;
    }
    if (!strcmp(first, "--help")) return puts("-p, --n-prompt\n-n, --n-gen\n-r, --repetitions") < 0;

    char path[4096];
    snprintf(path, sizeof path, "%s", words[0]);
    char *name = strstr(path, "llama-bench");
    if (!name) return 1;
    snprintf(name, sizeof path - (name - path), "release.txt");
    FILE *file = fopen(path, "r");
    int build;
    double speed;
    if (!file || fscanf(file, "%d %lf", &build, &speed) != 2) return 1;
    printf("[{\"build_commit\": \"abc%d\", \"build_number\": %d, \"gpu_info\": \"Made-up GPU 1\", \"backends\": \"Vulkan\","
           " \"model_type\": \"made up\", \"n_prompt\": 0, \"n_gen\": 16, \"avg_ts\": %f, \"stddev_ts\": 0.1}]\n",
           build, build, speed);
    return 0;
}
