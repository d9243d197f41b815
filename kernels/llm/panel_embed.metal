// Looks up a token's row in a matrix in panels. A threadgroup has a token.
#include "panel.h"

kernel void panel_embed(const device Word* words, const device T* scales, const device T* offsets, device float* output,
                        const device int* tokens, constant long& token_stride, constant float& scale,
                        uint index [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]]) {
  const uint token = tokens[index * token_stride];
  const PanelRow row(words, scales, offsets, token / kPanelRows, token % kPanelRows);
  output += long(index) * COLUMNS;
  for (int column = lane; column < COLUMNS; column += 32) {
#if BITS
    const uint level = row.word(column / kColumnsInWord) >> (column % kColumnsInWord * BITS) & kTopLevel;
    output[column] = scale * fma(float(level), row.scale(column / GROUP), row.offset(column / GROUP));
#else
    output[column] = scale * float(row.word(column));
#endif
  }
}
