// Usage: Server PORT SECONDS
// Serves some rows of JSON through ASP.NET Core.
using System;
using System.Linq;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateSlimBuilder();

builder.Logging.ClearProviders();

var server = builder.Build();

server.MapGet("/rows/{count}", (int count) =>
    Enumerable.Range(0, count)
        .Select(id => new { id, name = $"row {id * 7919 % 1000:x}", at = DateTime.UnixEpoch.AddDays(id) })
        .OrderBy(row => row.name)
        .ToList());
server.Urls.Add($"http://127.0.0.1:{args[0]}");
await server.StartAsync();
await Task.Delay(TimeSpan.FromSeconds(double.Parse(args[1])));
