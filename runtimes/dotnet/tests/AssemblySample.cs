// Has each kind of name and of sequence point. It is compiled and read, but never run.
using System.Threading.Tasks;

class Global
{
    static async Task Main() => await Task.Yield();
}

namespace Größe.名前
{
    class Empty { }

    class Outer<T>
    {
        class Middle
        {
            class Inner
            {
                int Zähle(int count)
                {
#line 70000 "/templates/größe.tt"
                    count++;
#line hidden
                    count *= 3;
#line 5 "/templates/other.tt"
                    for (int i = 0; i < 3; i++)
                        count +=
                            i;
#line 300 "/templates/größe.tt"
                    count--;
#line default
                    return count;
                }
            }
        }
    }
}
