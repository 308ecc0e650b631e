// Parses, changes and prints JSON with nlohmann's library.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <nlohmann/json.hpp>

using nlohmann::json;

static std::string make_text(unsigned records)
{
    std::string text = "[";
    for (unsigned id = 0; id < records; id++)
    {
        text += "{\"id\": " + std::to_string(id * 7919 % 1000) + ", \"name\": \"item \\u00e9 " + std::to_string(id);
        text += "\", \"tags\": [true, null, -1.5e3, \"one\\ttwo\"], \"sizes\": {\"w\": 12, \"h\": 340}},\n";
    }
    return text + "{\"id\": 0}]";
}

__attribute__((noinline)) static void each_leaf(const json &value, const std::function<void(const json &)> &visit)
{
    if (!value.is_structured())
    {
        return visit(value);
    }
    for (const json &part : value)
    {
        each_leaf(part, visit);
    }
}

int main()
{
    unsigned long sum = 0, letters = 0;
    const std::string text = make_text(150);
    for (int round = 0; round < 6; round++)
    {
        json records = json::parse(text);
        std::sort(records.begin(), records.end(), [](const json &one, const json &other) { return one["id"] < other["id"]; });
        // Either way round
        each_leaf(records, [&](const json &leaf) { sum += leaf.is_number_unsigned() ? leaf.get<unsigned>() % 97 : 1; });
        each_leaf(records, [&](const json &leaf) { letters += leaf.is_string() ? leaf.dump().size() : 0; });
        sum += records.dump(2).size();
    }
    std::printf("%lu %lu\n", sum, letters);
}
