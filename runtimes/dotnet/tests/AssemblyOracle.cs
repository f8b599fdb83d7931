// Prints the methods and sequence points of assemblies, as System.Reflection.Metadata reads them.
using System;
using System.IO;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;

using var output = new StreamWriter(Console.OpenStandardOutput(), bufferSize: 1 << 16);
foreach (string path in args)
{
    using var image = new PEReader(File.OpenRead(path));
    MetadataReader metadata = image.GetMetadataReader(MetadataReaderOptions.None);
    image.TryOpenAssociatedPortablePdb(
        path, pdb => File.Exists(pdb) ? File.OpenRead(pdb) : null, out var provider, out _);
    MetadataReader lines = provider?.GetMetadataReader();

    foreach (MethodDefinitionHandle handle in metadata.MethodDefinitions)
    {
        MethodDefinition method = metadata.GetMethodDefinition(handle);
        output.WriteLine($"{Name(method.GetDeclaringType())}.{metadata.GetString(method.Name)}");
        if (lines == null || lines.MethodDebugInformation.Count == 0)
            continue;
        foreach (SequencePoint point in lines.GetMethodDebugInformation(handle).GetSequencePoints())
        {
            string file = lines.GetString(lines.GetDocument(point.Document).Name);
            if (!point.IsHidden)
                output.WriteLine($"  {point.Offset} {file}:{point.StartLine}");
        }
    }

    string Name(TypeDefinitionHandle handle)
    {
        TypeDefinition type = metadata.GetTypeDefinition(handle);
        TypeDefinitionHandle outer = type.GetDeclaringType();
        string prefix = outer.IsNil ? metadata.GetString(type.Namespace) : Name(outer);
        return (prefix == "" ? "" : prefix + ".") + metadata.GetString(type.Name);
    }
}
