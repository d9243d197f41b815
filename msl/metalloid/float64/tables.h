// The constants of math.h, as the bits of float64 values. scripts/float64_tables.py writes this file.
#pragma once

namespace metalloid {
namespace binary64 {

// clang-format off
constexpr constant ulong kLn2 = 0x3fe62e42fefa39ef;
constexpr constant ulong kLn2High = 0x3fe62e42fefa3800;
constexpr constant ulong kLn2Low = 0x3d2ef35793c76730;
constexpr constant ulong kInverseLn2 = 0x3ff71547652b82fe;
constexpr constant ulong kInverseLn2Low = 0x3c7777d0ffda0d24;
constexpr constant ulong kInverseLn10 = 0x3fdbcb7b1526e50e;
constexpr constant ulong kInverseLn10Low = 0x3c695355baaafad3;
constexpr constant ulong kTwoOverPi = 0x3fe45f306dc9c883;

// pi / 2 as the sum of three numbers.
constexpr constant ulong kHalfPi[] = {
    0x3ff921fb54442d18, 0x3c91a62633145c07, 0xb91f1976b7ed8fbc,
};

// In fixed point: pi / 2 with one whole bit, and 2 / pi with one whole word.
constexpr constant ulong kHalfPiBits = 0xc90fdaa22168c235;
constexpr constant ulong kTwoOverPiBits[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

// log(64 / j) in two parts, for each j.
constexpr constant int kFirstLogEntry = 45;
constexpr constant ulong kLogTable[] = {
    0x3fd68ac83e9c7000, 0xbd37af966c548a30, 0x3fd522ae0738a000, 0x3d2ebe708164c759, 0x3fd3c25277333000,
    0x3d183b54b606bd5c, 0x3fd269621134e000, 0xbd31b61f10522625, 0x3fd1178e8227e000, 0x3d31ef78ce2d07f2,
    0x3fcf991c6cb3c000, 0xbd390d04cd7cc834, 0x3fcd1037f2656000, 0xbd084a7e75b6f6e4, 0x3fca93ed3c8ae000,
    0xbd28724350562169, 0x3fc823c16551a000, 0x3d1e0ddb9a631e83, 0x3fc5bf406b544000, 0xbd127023eb68981c,
    0x3fc365fcb015a000, 0xbd3fd3a0afb9691b, 0x3fc1178e8227e000, 0x3d21ef78ce2d07f2, 0x3fbda72763844000,
    0x3d1a89401fa71733, 0x3fb9335e5d594000, 0x3d23115c3abd47da, 0x3fb4d3115d208000, 0xbcf53a2582f4e1ef,
    0x3fb08598b59e4000, 0xbd17e5dd7009902c, 0x3fa894aa149f8000, 0x3d39a19a8be97661, 0x3fa0415d89e78000,
    0xbd3dddc7f461c516, 0x3f90205658930000, 0x3d3611d27c8e8417, 0x0000000000000000, 0x0000000000000000,
    0xbf8fc0a8b0fc0000, 0xbcdf1e7cf6d3a69c, 0xbf9f829b0e780000, 0xbd2980267c7e09e4, 0xbfa77458f6330000,
    0x3d3181dce586af09, 0xbfaf0a30c0118000, 0x3d2d599e83368e91, 0xbfb341d7961bc000, 0xbd31d09299837610,
    0xbfb6f0d28ae58000, 0x3d34b4641b664613, 0xbfba926d3a4ac000, 0xbd3563650bd22a9c, 0xbfbe27076e2b0000,
    0x3d2a342c2af0003c, 0xbfc0d77e7cd08000, 0xbd3cb2cd2ee2f482, 0xbfc29552f8200000, 0x3d35b967f4471dfc,
    0xbfc44d2b6ccb8000, 0x3d170cc16135783c, 0xbfc5ff3070a7a000, 0x3d38586f183bebf2, 0xbfc7ab890210e000,
    0x3d2bdb9072534a58, 0xbfc9525a9cf46000, 0x3d3297137d9f158f, 0xbfcaf3c94e80c000, 0x3cba4e633fcd9066,
    0xbfcc8ff7c79aa000, 0x3d27794f689f8434, 0xbfce27076e2b0000, 0x3d3a342c2af0003c, 0xbfcfb9186d5e4000,
    0x3d0d572aab993c87, 0xbfd0a324e2739000, 0xbd0c6bee7ef4030e, 0xbfd1675cababa000, 0xbd38380e731f55c4,
    0xbfd22941fbcf8000, 0x3d3a6976f5eb0963, 0xbfd2e8e2bae12000, 0x3d267b1e99b72bd8, 0xbfd3a64c55694000,
    0xbd37a71cbcd735d0, 0xbfd4618bc21c6000, 0x3d13d82f484c84cc, 0xbfd51aad872e0000, 0x3d3f4bd8db0a7cc1,
    0xbfd5d1bdbf581000, 0x3d38d6bdc9c7c238, 0xbfd686c81e9b1000, 0xbd32bb110af84054,
};

// e^x
constexpr constant int kExpTerms = 13;
constexpr constant ulong kExp[] = {
    0x3ff0000000000000, 0x3ff0000000000000, 0x3fe0000000000000, 0x3fc5555555555557, 0x3fa5555555555556,
    0x3f811111111100b1, 0x3f56c16c16c16136, 0x3f2a01a01abff3fb, 0x3efa01a01a787a7f, 0x3ec71de01e7ef159,
    0x3e927e4d98a7648d, 0x3e5af4e828ee7ecf, 0x3e21f7677905de7b,
};

// (log1p(x) - x) / x^2
constexpr constant int kLogTerms = 9;
constexpr constant ulong kLog[] = {
    0xbfe0000000000000, 0x3fd5555555555555, 0xbfd0000000000000, 0x3fc9999999999fea, 0xbfc5555555555b1f,
    0x3fc249248e71f12a, 0xbfbffffff8f575f1, 0x3fbc7345cf3ba479, 0xbfb99af868538e22,
};

// erf(x) / x - 1, in x^2
constexpr constant int kErfTerms = 13;
constexpr constant ulong kErf[] = {
    0x3fc06eba8214db69, 0xbfd812746b0379e6, 0x3fbce2f21a042b30, 0xbf9b82ce31284e00, 0x3f7565bcd0dbaa38,
    0xbf4c02db3dac435f, 0x3f1f9a321d5b8e1e, 0xbeef4d1e3183f7ae, 0x3ebb9df224ca4b97, 0xbe85f1ecb6f0764c,
    0x3e4f7b4bf3b13964, 0xbe1389d4f2641625, 0x3dd05ffd737fb32e,
};

// (1 + 2x) e^(x^2) erfc(x), in (x - 4) / (x + 4)
constexpr constant int kErfcTerms = 22;
constexpr constant ulong kErfc[] = {
    0x3ff3ba5916e9fd7f, 0xbfc1df1ad154a28f, 0x3f8f7f5df66fd576, 0x3fb16ecefcfa5496, 0xbfb9ddb23c3e7d00,
    0x3fb7fee004e10363, 0xbfb0fb06dfe6b134, 0x3fa3079edf6c0596, 0xbf90962387db082f, 0x3f749c67278a503d,
    0xbf48d4aa16c8eaf4, 0xbf2a1df209f44a38, 0x3f23be0d5d4a2c3a, 0xbef995902c21a18a, 0xbee78a3ab462f7aa,
    0x3ed7f1b4dee729d0, 0x3e941a35b8448fef, 0xbeab9ad1d8cd0555, 0x3e71fe759fa09a9c, 0x3e7c650959078ed5,
    0xbe4a41fe1783cde7, 0xbe469192764380e1,
};

// (sin(x) / x - 1) / x^2, in x^2
constexpr constant int kSinTerms = 7;
constexpr constant ulong kSin[] = {
    0xbfc5555555555555, 0x3f81111111111110, 0xbf2a01a01a01990a, 0x3ec71de3a545b148, 0xbe5ae6454093c147,
    0x3de61217781a8ccd, 0xbd6ab13654fd392a,
};

// (cos(x) - 1) / x^2, in x^2
constexpr constant ulong kCos[] = {
    0xbfe0000000000000, 0x3fa5555555555551, 0xbf56c16c16c15d19, 0x3efa01a019dd5820, 0xbe927e4f8da8357a,
    0x3e21eea7724feaf4, 0xbda8ff51fb0679f6,
};
// clang-format on

}  // namespace binary64
}  // namespace metalloid
