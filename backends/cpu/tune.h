#pragma once
#include <cstdlib>
inline int tune_generation = 1;
#define TUNE(name, fallback) ([] { static int g = 0; static double v; if (g != tune_generation) { v = std::getenv(name) ? std::atof(std::getenv(name)) : (fallback); g = tune_generation; } return v; }())
