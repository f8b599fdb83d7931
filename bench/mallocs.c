/* For each number on its input, allocates and frees that many blocks, and then prints a line. */
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            void *volatile block = malloc(48);

            free(block);
        }
        puts("");
        fflush(stdout);
    }
    return 0;
}
