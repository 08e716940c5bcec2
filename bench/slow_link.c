// slow_link DEVICE MILLISECONDS
// Hands each packet that is routed to a TUN device back to the kernel after a delay. Not every kernel has netem.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { MTU = 1500, MAX_PACKETS = 1 << 16, SECOND = 1000000000 };

static struct packet {
  int64_t due;
  ssize_t size;
  char bytes[MTU];
} queue[MAX_PACKETS];

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

int main(int count, char **arguments) {
  if (count != 3) errx(2, "usage: slow_link DEVICE MILLISECONDS");
  int64_t delay = atof(arguments[2]) * 1e6;
  struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
  strncpy(request.ifr_name, arguments[1], IFNAMSIZ - 1);
  int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (device < 0 || ioctl(device, TUNSETIFF, &request) < 0) err(1, "cannot open %s", arguments[1]);

  for (uint64_t first = 0, end = 0;;) {
    for (; end - first < MAX_PACKETS; end++) {
      struct packet *packet = &queue[end % MAX_PACKETS];
      if ((packet->size = read(device, packet->bytes, MTU)) < 0) {
        if (errno != EAGAIN) err(1, "cannot read a packet");
        break;
      }
      packet->due = now() + delay;
    }
    int64_t wait = SECOND;
    if (first < end) {
      struct packet *packet = &queue[first % MAX_PACKETS];
      if ((wait = packet->due - now()) <= 0) {
        if (write(device, packet->bytes, packet->size) < 0) err(1, "cannot deliver a packet");
        first++;
        continue;
      }
    }
    struct pollfd arrival = {.fd = device, .events = end - first < MAX_PACKETS ? POLLIN : 0};
    ppoll(&arrival, 1, &(struct timespec){wait / SECOND, wait % SECOND}, NULL);
  }
}
