// Preloaded into a process, adds 2 ms to each open, stat and read of a .tar, as a network mount does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#define REAL(name) static __typeof__(name) *real; if (!real) real = dlsym(RTLD_NEXT, #name)

static char is_shard[1 << 16];

static int names_shard(const char *path) {
    size_t length = path ? strlen(path) : 0;
    return length > 4 && strcmp(path + length - 4, ".tar") == 0;
}

static void delay(int applies) {
    if (applies) usleep(2000);
}

static int is_open_shard(int descriptor) {
    return (size_t)descriptor < sizeof is_shard && is_shard[descriptor];
}

int open64(const char *path, int flags, ...) {
    REAL(open64);
    va_list rest;
    va_start(rest, flags);
    int descriptor = real(path, flags, va_arg(rest, mode_t));
    va_end(rest);
    if ((size_t)descriptor < sizeof is_shard) is_shard[descriptor] = names_shard(path);
    delay(names_shard(path));
    return descriptor;
}

int close(int descriptor) {
    REAL(close);
    if (is_open_shard(descriptor)) is_shard[descriptor] = 0;
    return real(descriptor);
}

int statx(int descriptor, const char *path, int flags, unsigned mask, void *result) {
    REAL(statx);
    delay(names_shard(path) || is_open_shard(descriptor));
    return real(descriptor, path, flags, mask, result);
}

ssize_t read(int descriptor, void *buffer, size_t count) {
    REAL(read);
    delay(is_open_shard(descriptor));
    return real(descriptor, buffer, count);
}

ssize_t pread64(int descriptor, void *buffer, size_t count, off64_t offset) {
    REAL(pread64);
    delay(is_open_shard(descriptor));
    return real(descriptor, buffer, count, offset);
}
