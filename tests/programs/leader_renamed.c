/* A thread inherits the name "worker". Once the leader has taken another, the thread works, and then its child does. */
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t renamed;

static void spin(void)
{
	for (struct timespec used = { 0 }; !used.tv_sec && used.tv_nsec < 50000000;)
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
}

static void *work(void *unused)
{
	pthread_barrier_wait(&renamed);
	spin();
	if (!fork()) {
		spin();
		_exit(0);
	}
	wait(NULL);
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_barrier_init(&renamed, NULL, 2);
	prctl(PR_SET_NAME, "worker");
	if (pthread_create(&thread, NULL, work, NULL))
		return 1;
	prctl(PR_SET_NAME, "leader");
	pthread_barrier_wait(&renamed);
	return pthread_join(thread, NULL);
}
