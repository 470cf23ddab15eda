// Definitions that postprocess.py makes the design's code use. build.py prepends this file to it.
#include <cxxrtl/cxxrtl.h>

template <size_t Bits> const cxxrtl::value<Bits> &get_current(const cxxrtl::value<Bits> &port) {
    return port;
}
template <size_t Bits> const cxxrtl::value<Bits> &get_current(const cxxrtl::wire<Bits> &port) {
    return port.curr;
}

// Takes the arguments of `memory::update`, and writes at once instead of on commit.
template <size_t Bits>
void write_word(cxxrtl::memory<Bits> &memory, size_t index, const cxxrtl::value<Bits> &data,
                const cxxrtl::value<Bits> &mask, int priority) {
    memory[index] = memory[index].update(data, mask);
}
