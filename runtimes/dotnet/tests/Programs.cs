// Runs the test program that the first argument names.
using System;
using System.Globalization;
using System.IO;
using System.Threading;

static class Programs
{
    static void Sleep(double seconds)
    {
        File.Create("ready").Close();
        Thread.Sleep(TimeSpan.FromSeconds(seconds));
    }

    static void Main(string[] arguments)
    {
        double seconds = double.Parse(arguments[1], CultureInfo.InvariantCulture);

        if (arguments[0] == "Tour")
            Sights.Tour.Run(seconds, arguments[2..]);
        else if (arguments[0] == "Tiny")
            Tiny.Run(seconds, arguments[2..]);
        else if (arguments[0] == "Edges")
            Edges.Run(seconds);
        else if (arguments[0] == "Sleep")
            Sleep(seconds);
        else
            Churn.Run(seconds, arguments[2]);
    }
}
