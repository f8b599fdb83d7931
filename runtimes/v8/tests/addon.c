/*
 * A native add-on for Node.js. across(callback) calls back. burn() spins for up to a millisecond,
 * generated() does so in code that it has generated, and allocate() takes a megabyte from malloc().
 */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Node-API is stable, so these few declarations spare its headers. All of its handles are pointers.
 */
typedef void *callback(void *env, void *call);
int napi_get_cb_info(void *env, void *call, size_t *count, void **arguments, void **self,
                     void **data);
int napi_call_function(void *env, void *self, void *function, size_t count, void **arguments,
                       void **result);
int napi_create_function(void *env, const char *name, size_t length, callback *function, void *data,
                         void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
__attribute__((visibility("default"))) void *napi_register_module_v1(void *env, void *exports);

static void *across(void *env, void *call)
{
    void *function, *self, *result = NULL;

    napi_get_cb_info(env, call, &(size_t){1}, &function, &self, NULL);
    napi_call_function(env, self, function, 0, NULL, &result);
    return result;
}

static void *burn(void *env, void *call)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
    return NULL;
}

static void *generated(void *env, void *call)
{
    /* x86-64: mov $2000000, %eax; 1: dec %eax; jnz 1b; ret */
    static const uint8_t code[] = {0xb8, 0x80, 0x84, 0x1e, 0, 0xff, 0xc8, 0x75, 0xfc, 0xc3};
    static union {
        void *bytes;
        void (*run)(void);
    } page;

    if (!page.bytes)
        page.bytes = memcpy(mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                            code, sizeof code);
    page.run();
    return NULL;
}

static void *allocate(void *env, void *call)
{
    void *volatile block = malloc(1 << 20);

    free(block);
    return NULL;
}

void *napi_register_module_v1(void *env, void *exports)
{
    static const struct {
        const char *name;
        callback *function;
    } all[] = {
        {"across", across}, {"burn", burn}, {"generated", generated}, {"allocate", allocate}};

    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        void *value;

        napi_create_function(env, all[i].name, strlen(all[i].name), all[i].function, NULL, &value);
        napi_set_named_property(env, exports, all[i].name, value);
    }
    return exports;
}
