// Which sanitizer this build has, as g++ and clang each tell it.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define ORTLITE_ADDRESS_SANITIZER
#elif defined(__SANITIZE_THREAD__)
#define ORTLITE_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ORTLITE_ADDRESS_SANITIZER
#elif __has_feature(thread_sanitizer)
#define ORTLITE_THREAD_SANITIZER
#endif
#endif
