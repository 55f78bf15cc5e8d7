/* The network tests' server and client. It is C so that names go through each C library.
 *
 *   peer serve PORT...            answers each TCP or UDP message with "HOSTNAME CLIENT MESSAGE"
 *   peer resolve HOST             prints its addresses
 *   peer ask HOST PORT [TEXT]     prints the answer to one message, or "error: WHY"
 *   peer load HOST PORT PAUSE_MS  asks again and again, until its input ends
 *   peer rate HOST PORT SECONDS   prints how many connections were answered, and how many not
 *   peer meet HOST PORT COUNT     asks until that many servers have answered, and prints each
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { MOST = 1000, SIZE = 8192, PATIENCE_SECONDS = 5 };
enum kind { STOP, LISTENER, DATAGRAMS, CONNECTION };

static struct pollfd watched[MOST];
static enum kind kinds[MOST];
static int count;
static struct linger closing;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void watch(int fd, enum kind kind) {
    kinds[count] = kind;
    watched[count++] = (struct pollfd){fd, POLLIN, 0};
}

static void drop(int index) {
    close(watched[index].fd);
    watched[index] = watched[--count];
    kinds[index] = kinds[count];
}

static void bind_port(int port, int type, enum kind kind) {
    struct sockaddr_in any = {AF_INET, htons(port)};
    int fd = socket(AF_INET, type | SOCK_NONBLOCK, 0), on = 1;
    if (kind == LISTENER) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(fd, (void *)&any, sizeof any) || (kind == LISTENER && listen(fd, 512))) {
        perror("peer");
        exit(1);
    }
    watch(fd, kind);
}

static int answer(int fd, enum kind kind) {
    char message[SIZE], reply[SIZE + 128], host[65];
    struct sockaddr_in from;
    socklen_t length = sizeof from;
    int size = recvfrom(fd, message, sizeof message, 0, (void *)&from, &length);
    if (size <= 0) return 0;
    length = sizeof from;
    if (kind == CONNECTION) getpeername(fd, (void *)&from, &length);
    gethostname(host, sizeof host);
    size = sprintf(reply, "%s %s %.*s", host, inet_ntoa(from.sin_addr), size, message);
    return sendto(fd, reply, size, MSG_NOSIGNAL, kind == CONNECTION ? NULL : (void *)&from, length) > 0;
}

/* On SIGTERM it refuses new connections at once, and gives open ones a moment, as servers do. */
static int serve(char **ports) {
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    watch(signalfd(-1, &term, 0), STOP);
    for (; *ports; ports++) {
        bind_port(atoi(*ports), SOCK_STREAM, LISTENER);
        bind_port(atoi(*ports), SOCK_DGRAM, DATAGRAMS);
    }
    double end = 0;
    while (count && (!end || now() < end)) {
        poll(watched, count, end ? 50 : -1);
        if (!end && watched[0].revents) end = now() + 1;
        for (int i = count - 1, fd; i >= 0; i--) {
            if (kinds[i] == LISTENER && (watched[i].revents || end))
                while (count < MOST && (fd = accept(watched[i].fd, NULL, NULL)) >= 0)
                    watch(fd, CONNECTION);
            if (end && kinds[i] != CONNECTION) drop(i);
            else if (kinds[i] == DATAGRAMS && watched[i].revents) answer(watched[i].fd, DATAGRAMS);
            else if (kinds[i] == CONNECTION && watched[i].revents && !answer(watched[i].fd, CONNECTION)) drop(i);
        }
    }
    return 0;
}

/* It asks for any family, as most programs do. */
static struct addrinfo *look_up(char *host, char *port) {
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(host, port, &wanted, &found);
    if (error) printf("error: %s\n", error == EAI_AGAIN ? "no resolver" : "no such name");
    return error ? NULL : found;
}

/* Returns 0, or an errno. */
static int exchange(struct addrinfo *to, char *text, char *reply) {
    struct timeval patience = {PATIENCE_SECONDS};
    int fd = socket(to->ai_family, SOCK_STREAM, 0), size = -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &closing, sizeof closing);
    if (!connect(fd, to->ai_addr, to->ai_addrlen) && send(fd, text, strlen(text), MSG_NOSIGNAL) > 0)
        size = recv(fd, reply, SIZE - 1, 0);
    int error = size > 0 ? 0 : size ? errno : ECONNRESET;
    close(fd);
    if (size > 0) reply[size] = 0;
    return error == EINPROGRESS || error == EAGAIN ? ETIMEDOUT : error;
}

static int ask(char *host, char *port, char *text) {
    char reply[SIZE];
    struct addrinfo *found = look_up(host, port);
    if (!found) return 1;
    int error = exchange(found, text, reply);
    freeaddrinfo(found);
    char *why = error == ECONNREFUSED ? "refused" : error == ETIMEDOUT ? "timed out" : strerror(error);
    printf("%s%s\n", error ? "error: " : "", error ? why : reply);
    return error != 0;
}

static int meet(char *host, char *port, int wanted) {
    char(*met)[65] = calloc(wanted, sizeof *met), reply[SIZE];
    struct addrinfo stream = {.ai_socktype = SOCK_STREAM}, *found;
    for (int known = 0, i; known < wanted; usleep(200)) {
        if (getaddrinfo(host, port, &stream, &found)) continue;
        for (struct addrinfo *each = found; each && known < wanted; each = each->ai_next) {
            if (exchange(each, "hello", reply)) continue;
            *strchrnul(reply, ' ') = 0;
            for (i = 0; i < known && strcmp(met[i], reply);) i++;
            if (i == known) puts(strncpy(met[known++], reply, 64));
        }
        freeaddrinfo(found);
    }
    return 0;
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    char *verb = argc > 2 ? argv[1] : "";
    if (!strcmp(verb, "serve")) return serve(argv + 2);
    if (!strcmp(verb, "resolve")) {
        struct addrinfo *found = look_up(argv[2], NULL);
        for (struct addrinfo *each = found; each; each = each->ai_next)
            puts(inet_ntoa(((struct sockaddr_in *)each->ai_addr)->sin_addr));
        return !found;
    }
    if (!strcmp(verb, "ask") && argc > 3) return ask(argv[2], argv[3], argc > 4 ? argv[4] : "hello");
    if (!strcmp(verb, "load") && argc > 4) {
        struct pollfd input = {0, POLLIN, 0};
        do ask(argv[2], argv[3], "hello");
        while (!poll(&input, 1, atoi(argv[4])));
        return 0;
    }
    if (!strcmp(verb, "meet") && argc > 4) return meet(argv[2], argv[3], atoi(argv[4]));
    if (!strcmp(verb, "rate") && argc > 4) {
        char reply[SIZE];
        long answered = 0, failed = 0;
        closing.l_onoff = 1; /* With a reset, or TIME_WAIT would use up the ports. */
        for (double end = now() + atof(argv[4]); now() < end;) {
            struct addrinfo *found = look_up(argv[2], argv[3]);
            if (!found) return 1;
            ++*(exchange(found, "hello", reply) ? &failed : &answered);
            freeaddrinfo(found);
        }
        return printf("%ld %ld\n", answered, failed) < 0;
    }
    fputs("usage: see peer.c\n", stderr);
    return 2;
}
