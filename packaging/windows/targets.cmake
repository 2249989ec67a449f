# What is built for Windows, beyond the library's objects.
