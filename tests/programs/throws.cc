// Exceptions, virtual calls, sorting through a callback and formatting: work for the stepper.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{

struct Shape {
    virtual ~Shape() = default;
    virtual long area(int depth) const = 0;
};

struct Square : Shape {
    long area(int depth) const override
    {
        std::string label(40, static_cast<char>('a' + depth));

        if (depth == 0)
            throw std::runtime_error(label);
        return area(depth - 1) + static_cast<long>(label.size());
    }
};

} // namespace

int main(int argc, char **) // NOLINT(bugprone-exception-escape)
{
    std::unique_ptr<Shape> shape(new Square);
    std::map<std::string, long> counts;
    std::vector<int> numbers;

    for (int i = 0; i < 12; i++) {
        numbers.push_back(i * 7919 % 101);
        counts[std::to_string(numbers.back())]++;
    }
    std::sort(numbers.begin(), numbers.end(), [](int a, int b) { return a > b; });
    try {
        return static_cast<int>(shape->area(argc + 1));
    } catch (const std::exception &error) {
        char text[64];

        return std::snprintf(text, sizeof text, "%s %d", error.what(), numbers[0]) < 0;
    }
}
