/* conformance CASE runs one case; with no argument it lists them. */
#include "conformance/conformance.h"

#include <string.h>
#include <unistd.h>

/* A deadlock is one of the faults that these cases look for. */
#define LONGEST_CASE_S 100

static struct test_case *cases;

void register_case(struct test_case *test_case)
{
    test_case->next = cases;
    cases = test_case;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (const struct test_case *each = cases; each; each = each->next) {
        if (argc == 1) {
            puts(each->name);
        } else if (strcmp(argv[1], each->name) == 0) {
            alarm(LONGEST_CASE_S);
            each->run();
            return 0;
        }
    }
    if (argc > 1)
        fprintf(stderr, "conformance: there is no case %s\n", argv[1]);
    return argc == 1 ? 0 : 2;
}
