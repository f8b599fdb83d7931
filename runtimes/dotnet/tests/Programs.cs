// Runs the test program that the first argument names.
using System.Globalization;

static class Programs
{
    static void Main(string[] arguments)
    {
        double seconds = double.Parse(arguments[1], CultureInfo.InvariantCulture);

        if (arguments[0] == "Tour")
            Sights.Tour.Run(seconds, arguments[2..]);
        else if (arguments[0] == "Tiny")
            Tiny.Run(seconds, arguments[2..]);
        else
            Churn.Run(seconds, arguments[2]);
    }
}
