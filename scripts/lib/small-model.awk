# Writes a safetensors file of four layers with random BF16 weights, for scripts/demo.

function put(number, bytes) {
  for (; bytes > 0; bytes--) {
    printf "%c", number % 256
    number = int(number / 256)
  }
}

function put_bf16(value,    sign, exponent) {
  sign = value < 0 ? 32768 : 0
  if (sign) value = -value
  for (exponent = 127; value < 1 && exponent > 1; exponent--) value *= 2
  put(sign + 128 * exponent + int(128 * (value - 1)), 2)
}

function add(name, shape, count) {
  header = header sprintf(",\"%s\":{\"dtype\":\"BF16\",\"shape\":[%s],\"data_offsets\":[%d,%d]}",
                          name, shape, 2 * total, 2 * (total + count))
  total += count
}

BEGIN {
  add("embed.weight", "256,64", 256 * 64)
  for (layer = 0; layer < 4; layer++) {
    add("layers." layer ".attn.weight", "64,64", 64 * 64)
    add("layers." layer ".mlp.weight", "128,64", 128 * 64)
    add("layers." layer ".norm.weight", "64", 64)
  }
  header = "{" substr(header, 2) "}"
  put(length(header), 8)
  printf "%s", header
  srand(1)
  for (; total > 0; total--) put_bf16((rand() + rand() + rand() - 1.5) / 25)
}
