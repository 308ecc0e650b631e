-- usage: lua lua-workload.lua ROUNDS SEED
-- Tables, strings, closures and arithmetic, for training and timing the interpreter. Prints a checksum.
local rounds, state = tonumber(arg[1]), tonumber(arg[2])

local function draw(limit)
  state = (state * 1103515245 + 12345) % 2147483648
  return state // 65536 % limit + 1
end

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - draw(math.min(depth, 2))) }
end

local function size(node)
  return 1 + (node[1] and size(node[1]) + size(node[2]) or 0)
end

local function count_words()
  local words, counts, distinct = {}, {}, 0
  for index = 1, 6000 do words[index] = string.format("w%d", draw(900)) end
  for word in table.concat(words, " "):gmatch("%w+") do
    distinct = distinct + (counts[word] and 0 or 1)
    counts[word] = (counts[word] or 0) + 1
  end
  table.sort(words, function(one, other) return counts[one] < counts[other] end)
  return distinct + counts[words[#words]]
end

local function count_primes(limit)
  local is_composite, found = {}, 0
  for number = 2, limit do
    if not is_composite[number] then
      found = found + 1
      for multiple = number * number, limit, number do is_composite[multiple] = true end
    end
  end
  return found
end

local sum = 0
for _ = 1, rounds do sum = sum + size(tree(15)) + count_words() + count_primes(20000 + draw(5000)) end
print(sum)
