from kdci.runtime.intrinsics cimport cpu_relax


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    ctypedef struct pthread_rwlock_t:
        pass

    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_trylock(pthread_mutex_t*)
    int unlock "pthread_mutex_unlock"(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)
    int pthread_rwlock_init(pthread_rwlock_t*, void*)
    int pthread_rwlock_rdlock(pthread_rwlock_t*)
    int pthread_rwlock_wrlock(pthread_rwlock_t*)
    int pthread_rwlock_unlock(pthread_rwlock_t*)


cdef inline void lock(pthread_mutex_t* mutex) noexcept nogil:
    # Spin first: the critical sections are far shorter than a context switch.
    cdef int _attempt
    for _attempt in range(200):
        if pthread_mutex_trylock(mutex) == 0:
            return
        cpu_relax()
    pthread_mutex_lock(mutex)
