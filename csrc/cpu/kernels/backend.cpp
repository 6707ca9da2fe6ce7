#include "core/backend.h"

#include "cpu/build.h"
#include "cpu/extract/extract.h"
#include "cpu/kernels/kernels.h"

namespace gk::cpu::GK_ISA {

extern const Backend kBackend = {
    .reduce = reduce,
    .spmm_backward = spmm_backward,
    .sddmm = sddmm,
    .gather = gather,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .attention = attention,
    .attention_backward = attention_backward,
    .build = build,
    .transpose = transpose,
    .khop = khop,
    .ppr = ppr,
    .katz = katz,
    .simrank = simrank,
    .induced = induced,
};

}  // namespace gk::cpu::GK_ISA
